#include "core/dataset/dataset_builder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <span>
#include <utility>

#include "core/model/model.h"
#include "core/training/trainer.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(DatasetBuilderTest, ResultIsIndependentOfBatchSize) {
  Table table = AddMissingValues(MakeRandomTable(5, 700, 4), 0.01);
  table[400][2] = 1e300;
  const Model expected = TrainModelOrDie(table);
  for (const std::size_t batch_row_count : {1, 255, 300}) {
    DatasetBuilder builder = DatasetBuilder::Create({}).value();
    for (const auto chunk : table.values | std::views::chunk(4 * batch_row_count)) {
      ASSERT_TRUE(builder.AddRows({.values = std::span<const double>(chunk), .width = 4}).ok());
    }
    const Model model = TrainModel(std::move(builder)).value();
    EXPECT_TRUE(std::ranges::equal(model.cells.values(), expected.cells.values()));
    EXPECT_EQ(model.training.warnings, expected.training.warnings);
  }
}

TEST(DatasetBuilderTest, RejectsInvalidOrEmptyInput) {
  EXPECT_THAT(GetStatusString(TrainAndValidate(AppendColumn(
                  MakeRandomTable(8, 30, 2), "all_missing", MakeArithmeticSequence(30, kNaN, 0)))),
              HasSubstr("column \"all_missing\" has no values"));
  EXPECT_THAT(GetStatusString(TrainAndValidate({})), HasSubstr("no rows"));
  EXPECT_THAT(GetStatusString(TrainAndValidate({.values = {1}, .weights = {0}})),
              HasSubstr("every weight is 0"));
  EXPECT_THAT(GetStatusString(TrainAndValidate({.values = {1, 2}, .weights = {1, -1}})),
              HasSubstr("row 1"));
  EXPECT_THAT(GetStatusString(TrainAndValidate({.width = 2, .values = {1, 2, 3}})),
              HasSubstr("not a multiple of width"));
}

TEST(DatasetBuilderTest, WarnsAboutAllMissingAndZeroNormRows) {
  const Model model = TrainModelOrDie({.width = 2, .values = {1, 2, kNaN, kNaN, 0, 0, 2, 1}},
                                      {.metric = Metric::kCosine});
  EXPECT_EQ(model.training.row_count, 2);
  EXPECT_THAT(model.training.warnings,
              ElementsAre(HasSubstr("row 1"), HasSubstr("zeros"), HasSubstr("only 2 rows")));
}

}  // namespace
}  // namespace som
