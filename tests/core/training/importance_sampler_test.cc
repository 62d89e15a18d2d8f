#include "core/training/importance_sampler.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(ImportanceSamplerTest, MatchesAllRowsQualityOnHeavyTailedData) {
  Table table = MakeRandomTable(7, 20'000, 4);
  for (double& value : table.values) value = std::exp(1.5 * value);
  const TrainingRecord sampled = TrainModelOrDie(table).training;
  const TrainingRecord full = TrainModelOrDie(table, {.all_rows = true}).training;
  EXPECT_NE(sampled.quantization_error, full.quantization_error);
  EXPECT_LT(sampled.quantization_error, 1.01 * full.quantization_error);
  EXPECT_LT(sampled.topographic_error, full.topographic_error + 0.02);
}

}  // namespace
}  // namespace som
