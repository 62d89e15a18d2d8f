#include "core/dataset/float_converter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <format>
#include <vector>

#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(FloatConverterTest, LargeOffsetDoesNotChangeBmus) {
  for (const std::size_t missing_row_count : {0, 300}) {
    Table table = MakeRandomTable(3, 600, 3, 1);
    for (std::size_t row = 0; row < 600; ++row) {
      table[row][1] = row < missing_row_count ? kNaN : std::round(table[row][1] * 4) / 4;
    }
    Table shifted = table;
    for (std::size_t row = 0; row < 600; ++row) shifted[row][1] += 1e9;
    for (const Scaling scaling : {Scaling::kZScore, Scaling::kNone}) {
      EXPECT_EQ(TrainAndFindBmus(shifted, {.scaling = scaling}),
                TrainAndFindBmus(table, {.scaling = scaling}));
    }
  }
}

TEST(FloatConverterTest, ZScoreBmusAreInvariantToExtremeUnits) {
  const Table table = MakeRandomTable(4, 200, 2, 1);
  for (const double unit : {0x1p-200, 0x1p200}) {
    Table other_table = table;
    for (double& value : other_table.values) value *= unit;
    EXPECT_EQ(TrainAndFindBmus(other_table), TrainAndFindBmus(table));
    EXPECT_FALSE(TrainAndValidate(other_table, {.scaling = Scaling::kNone}).ok());
  }
}

TEST(FloatConverterTest, OutOfRangeValueSkipsOnlyItsRow) {
  for (const double out_of_range_value : {1.8e19, -1e300, HUGE_VAL}) {
    for (const std::size_t row : {0, 299}) {
      Table table = MakeRandomTable(6, 300, 2);
      table[row][1] = out_of_range_value;
      const Model model = TrainModelOrDie(table);
      EXPECT_EQ(model.training.row_count, 299);
      EXPECT_THAT(model.training.warnings,
                  Contains(HasSubstr(std::format("row {}, column \"f1\"", row))));
      EXPECT_NEAR(model.scaler.GetSlope(1), 1, 0.2);
    }
  }
}

TEST(FloatConverterTest, HeavyTailedValuesAreNotSkipped) {
  std::vector<double> bytes(300);
  bytes[17] = bytes[290] = 1e9;
  EXPECT_EQ(
      TrainModelOrDie(AppendColumn(MakeRandomTable(7, 300, 2), "bytes", bytes)).training.row_count,
      300);
}

}  // namespace
}  // namespace som
