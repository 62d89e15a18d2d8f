#include "server/jobs/training_memory.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "core/dataset/dataset_builder.h"
#include "core/dataset/training_options.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

// Estimates a 10x10 map of 1,000 rows with one column, which has 50 distinct values.
std::size_t EstimateBytesForCodes(TrainingOptions options) {
  options.width = options.height = 10;
  std::vector<double> codes(1000);
  for (std::size_t row = 0; row < codes.size(); ++row) codes[row] = static_cast<double>(row % 50);
  DatasetBuilder builder = DatasetBuilder::Create(options).value();
  EXPECT_EQ(builder.AddRows({.values = std::span<const double>(codes), .width = 1}), kOkStatus);
  MemoryBudget budget;
  const JobRequest request{.options = options,
                           .rows = std::move(builder),
                           .column_count = 1,
                           .reservation = MemoryReservation(budget)};
  return EstimateTrainingBytes(request).value();
}

TEST(TrainingMemoryTest, CategoriesWidenRowsCalibrationSampleAndCodebook) {
  constexpr std::size_t kBytesPerDimension = 1000 * (4 + 8) + 100 * 56;
  EXPECT_GE(EstimateBytesForCodes({.categorical_columns = {"f0"}}),
            EstimateBytesForCodes({}) + 50 * kBytesPerDimension);
}

TEST(TrainingMemoryTest, LocalMethodAddsFourCodebooks) {
  EXPECT_GE(EstimateBytesForCodes({}),
            EstimateBytesForCodes({.scoring = {.method = ScoreMethod::kCombined}}) + 100 * 16);
}

TEST(TrainingMemoryTest, CalibrationSampleIsBoundedAndGrowsAtLowFalseAlarmRate) {
  const auto estimate_bytes = [](std::size_t row_count, double false_alarm_rate) {
    return EstimateCalibrationBytes({.row_count = row_count, .dimension_count = 10},
                                    ScoreMethod::kCombined, false_alarm_rate);
  };
  EXPECT_EQ(estimate_bytes(2'000'000, 0.01), estimate_bytes(1'000'000, 0.01));
  EXPECT_GT(estimate_bytes(1'000'000, 0.001), estimate_bytes(1'000'000, 0.01));
}

}  // namespace
}  // namespace som::server
