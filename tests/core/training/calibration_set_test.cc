#include "core/training/calibration_set.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <span>
#include <vector>

#include "core/base/matrix.h"
#include "core/inference/bmu_lookup.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

CalibrationSet BuildSetFromTable(const Table& table) {
  const Model model = TrainModelOrDie(table, {.width = 4, .height = 4, .scaling = Scaling::kNone});
  const Matrix rows = model.encoder().EncodeRows(table.ToRowBatch()).value().rows;
  const BmuResults bmus = FindTableBmus(model, table);
  const std::vector<float> distances(std::from_range, bmus.distances);
  return BuildCalibrationSet(model, {.rows = rows, .bmus = bmus.cells, .distances = distances});
}

TEST(CalibrationSetTest, FoldsPartitionRowsIntoContiguousBlocks) {
  const CalibrationSet set = BuildSetFromTable(MakeRandomTable(1, 3200, 3));
  ASSERT_EQ(set.size(), 3200);
  std::vector<int> occurrence_counts(set.size());
  for (std::size_t fold = 0; fold < set.fold_count; ++fold) {
    const std::vector<std::uint32_t> rows = set.ListFold(fold);
    EXPECT_NEAR(rows.size(), 3200.0 / set.fold_count, 100);
    for (const std::uint32_t row : rows) ++occurrence_counts[row];
  }
  EXPECT_THAT(occurrence_counts, Each(1));
  std::vector<std::uint8_t> block_folds = set.source_folds;
  block_folds.erase(std::ranges::unique(block_folds).begin(), block_folds.end());
  EXPECT_LE(block_folds.size(), 64);
}

TEST(CalibrationSetTest, TinyTableHasOneRowPerFold) {
  EXPECT_THAT(BuildSetFromTable(MakeRandomTable(1, 1, 3)).source_folds, ElementsAre(0));
  EXPECT_THAT(BuildSetFromTable(MakeRandomTable(1, 3, 3)).source_folds, ElementsAre(0, 1, 2));
}

TEST(CalibrationSetTest, SampleOfLargeTableHasTotalWeightOfAllRows) {
  const CalibrationSet set = BuildSetFromTable(MakeRandomTable(1, 40'000, 2));
  EXPECT_EQ(set.size(), ComputeCalibrationRowCount(2, 0.01));
  EXPECT_LT(set.size(), 40'000);
  EXPECT_EQ(set.source_folds.size(), 40'000);
  EXPECT_NEAR(std::accumulate(set.weights.begin(), set.weights.end(), 0.0), 40'000, 0.1);
}

TEST(CalibrationSetTest, LowerFalseAlarmRateUsesMoreRows) {
  EXPECT_NEAR(ComputeCalibrationRowCount(2, 0.001), 10.0 * ComputeCalibrationRowCount(2, 0.01), 1);
}

TEST(CalibrationSetTest, MergesCopiesOfContinuousRowIntoOneFold) {
  const Table source = MakeRandomTable(1, 300, 4);
  Table table = source;
  const CalibrationSet set = BuildSetFromTable(table.Append(source).Append(source));
  EXPECT_EQ(set.size(), 300);
  EXPECT_THAT(set.weights, Each(3));
  for (std::size_t row = 300; row < 900; ++row)
    ASSERT_EQ(set.source_folds[row], set.source_folds[row % 300]);
}

TEST(CalibrationSetTest, DoesNotMergeEqualDiscreteRows) {
  for (const std::size_t width : {1, 2, 4}) {
    // The column of the narrowest table has about 60 distinct values.
    const double stddev = width == 1 ? 10 : 1.5;
    const Table table =
        RowGenerator(width, 1).GenerateRows(3000, [&](std::size_t, std::span<double> row) {
          for (double& value : row) value = std::round(100 + stddev * value);
        });
    EXPECT_EQ(BuildSetFromTable(table).size(), 3000) << width;
  }
}

TEST(CalibrationSetTest, ImputesMissingValuesWithRealisticVariance) {
  const CalibrationSet set = BuildSetFromTable(AddMissingValues(MakeRandomTable(1, 2000, 20), 0.5));
  double squared_sum = 0;
  for (const double value : set.rows.values()) squared_sum += value * value;
  EXPECT_NEAR(squared_sum / set.rows.values().size(), 1, 0.1);
}

}  // namespace
}  // namespace som
