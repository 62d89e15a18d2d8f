#include "core/training/implication_miner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <format>
#include <string>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/model/model.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Returns the implications in `requests`, each as "premise => conclusion".
std::vector<std::string> MineImplications(const std::vector<LoggedRequest>& requests,
                                          const std::vector<std::uint32_t>& excluded_rows = {}) {
  const Table table = MakeRequestTable(requests);
  const Model model = TrainModelOrDie(table, {.width = 2, .height = 2});
  std::vector<std::string> names = model.schema.features;  // Per dimension.
  for (const FeatureEncoding& encoding : model.schema.encodings)
    names.append_range(encoding.categories);

  const Matrix rows = model.encoder().EncodeRows(table.ToRowBatch()).value().rows;
  const ImplicationMiner miner(model.schema, rows, Communicator::SingleProcess());
  std::vector<std::string> implications;
  for (const auto [premise, conclusion] : miner.FindImplications(excluded_rows)) {
    implications.push_back(std::format("{} => {}", names[premise], names[conclusion]));
  }
  return implications;
}

// Returns 1,000 independent requests, except that the first `count` are POSTs from JP.
std::vector<LoggedRequest> GenerateRequestsWithPairing(std::size_t count) {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 1000);
  for (std::size_t row = 0; row < count; ++row) requests[row] = {.country = "JP", .method = "POST"};
  return requests;
}

TEST(ImplicationMinerTest, FindsNothingInIndependentFeatures) {
  EXPECT_THAT(MineImplications(GenerateRequests(1, 1000)), IsEmpty());
}

TEST(ImplicationMinerTest, FindsOnlyDirectionThatAlwaysHolds) {
  EXPECT_THAT(MineImplications(GenerateRequestsWithPairing(100)), ElementsAre("JP => POST"));
}

TEST(ImplicationMinerTest, IgnoresRarePremise) {
  EXPECT_THAT(MineImplications(GenerateRequestsWithPairing(20)), IsEmpty());
}

TEST(ImplicationMinerTest, IgnoresConclusionThatNearlyAlwaysHolds) {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 1000);
  for (LoggedRequest& request : requests) request.method = "GET";
  requests[0] = requests[1] = {.method = "POST"};
  EXPECT_THAT(MineImplications(requests), IsEmpty());
}

TEST(ImplicationMinerTest, CounterexampleRefutesImplicationUnlessExcluded) {
  std::vector<LoggedRequest> requests = GenerateRequestsWithPairing(100);
  requests[7].method = "GET";
  EXPECT_THAT(MineImplications(requests), IsEmpty());
  EXPECT_THAT(MineImplications(requests, {7}), ElementsAre("JP => POST"));
}

}  // namespace
}  // namespace som
