#include "core/model/feature_statistics.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>

#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(FeatureStatisticsTest, SentinelDoesNotDominateFeatureScale) {
  // The larger table exceeds the sampling threshold.
  for (const std::size_t row_count : {3000, 70'000}) {
    Table rows = RowGenerator(16, 1).GenerateRows(row_count);
    rows[row_count / 2][0] = 9999;
    const Model model = TrainModelOrDie(rows, {.width = 4, .height = 4});
    EXPECT_THAT(model.training.warnings, Each(Not(HasSubstr("robust"))));
    EXPECT_NEAR(model.scaler.GetSlope(0), 1, 0.05);
    EXPECT_NEAR(model.scoring.feature_statistics.stddevs[0], 1, 0.05);
  }
}

TEST(FeatureStatisticsTest, ExcludesOutlierThatScalingIncludes) {
  Table rows = RowGenerator(4, 1).GenerateRows(3000);
  rows[1500][0] = 9999;
  const Model model = TrainModelOrDie(rows, {.transforms = {{"f0", Transform::kNone}}});
  EXPECT_LT(model.scaler.GetSlope(0), 0.01);
  EXPECT_NEAR(model.scoring.feature_statistics.stddevs[0] / model.scaler.GetSlope(0), 1, 0.05);
}

}  // namespace
}  // namespace som
