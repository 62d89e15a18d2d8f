#include "core/model/quality_metrics.h"

#include <gtest/gtest.h>

#include "core/dataset/training_options.h"
#include "tests/core/test_models.h"

namespace som {
namespace {

TEST(QualityMetricsTest, DiagonalCellsAreAdjacentForTopographicError) {
  TrainingOptions options = MakeOptionsWithCodebook({.values = {0, 50, 90, 60, 1, 70, 80, 40, 91}});
  options.width = 3;
  EXPECT_EQ(TrainModelOrDie({.values = {0.4}}, options).training.topographic_error, 0);
  EXPECT_EQ(TrainModelOrDie({.values = {0.4, 90.4}}, options).training.topographic_error, 0.5);
}

}  // namespace
}  // namespace som
