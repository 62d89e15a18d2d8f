#include "server/registry/model_runtime_state.h"

#include <gtest/gtest.h>

#include <cstdint>

#include "tests/server/test_util.h"

namespace som::server {
namespace {

class ModelRuntimeStateTest : public testing::Test {
 protected:
  std::uint64_t GetWindowRowCount(const ModelRuntimeState& runtime_state) const {
    return runtime_state.drift_window().ComputeSums(predictor.model()).row_count;
  }

  Predictor predictor{TrainSmallModel()};
  Scores scores = ScoreTestRows(predictor);
  std::uint64_t row_count = scores.cells.size();
  ModelRuntimeState state;
};

TEST_F(ModelRuntimeStateTest, DriftWindowHoldsOnlyCountedRowsOfServedVersion) {
  for (const bool is_counted : {false, true}) {
    for (const bool is_served : {false, true}) {
      state.RecordScores(predictor.model(), scores,
                         {.is_counted = is_counted, .is_served = is_served});
    }
  }
  EXPECT_EQ(state.counters().scored_row_count, 4 * row_count);
  EXPECT_EQ(state.counters().monitored_row_count, 2 * row_count);
  EXPECT_EQ(GetWindowRowCount(state), row_count);
}

TEST_F(ModelRuntimeStateTest, SuccessorSharesCountersButNotDriftWindow) {
  const ModelRuntimeState successor(state, DriftWindow::kMinCapacity);
  state.RecordScores(predictor.model(), scores, {.is_counted = true, .is_served = true});
  state.RecordLookup(/*row_count=*/5, /*failed_row_count=*/2);
  EXPECT_EQ(successor.counters().scored_row_count, row_count);
  EXPECT_EQ(successor.counters().bmu_row_count, 5);
  EXPECT_EQ(successor.counters().failed_row_count, 2);
  EXPECT_EQ(GetWindowRowCount(successor), 0);
}

}  // namespace
}  // namespace som::server
