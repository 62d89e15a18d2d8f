#include "core/monitoring/drift_window.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <thread>
#include <vector>

#include "core/inference/score.h"
#include "core/model/model.h"
#include "core/monitoring/drift.h"
#include "tests/core/monitoring/drift_test_util.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(DriftWindowTest, CountsMostRecentValidRowsFromConcurrentThreads) {
  RowGenerator generator(2, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(300));
  DriftWindow window(1000);
  Table rows = generator.GenerateRows(100);
  const Scores scores = ScoreTable(model, rows);
  rows.Append(RepeatRow({kNaN, kNaN}, 3));
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads)
      thread = std::jthread([&] { ScoreAndMeasureDrift(rows, model, window); });
  }
  std::vector<double> hits(model.hits.size());
  for (const std::int32_t cell : scores.cells) hits[cell] += 4;
  const DriftReport drift = MeasureDrift(model, window).value();
  EXPECT_EQ(drift.live_hits, hits);
  EXPECT_EQ(drift.verdict, DriftVerdict::kTooFewRows);
  EXPECT_EQ(
      std::ranges::max(ScoreAndMeasureDrift(RepeatRow({0, 0}, 5000), model, window).live_hits),
      1000);
}

}  // namespace
}  // namespace som
