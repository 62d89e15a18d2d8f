#include "core/dataset/fit_scaler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <utility>

#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "tests/core/reference_som.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(FitScalerTest, DividesByScaleOfEachScalingMode) {
  const Table table{.values = {7, 1, 3, 5, 104}};
  for (const auto& [scaling, expected_scale] : {std::pair{Scaling::kZScore, std::sqrt(1604.0)},
                                                {Scaling::kNone, 1},
                                                {Scaling::kMinMax, 103},
                                                {Scaling::kRobust, 4}}) {
    EXPECT_NEAR(TrainModelOrDie(table, {.scaling = scaling}).scaler.GetSlope(0) * expected_scale, 1,
                1e-6);
  }
}

TEST(FitScalerTest, RobustScalingHandlesPeriodicRows) {
  Table table = MakeRandomTable(1, 400'000, 1);
  for (std::size_t row = 0; row < table.row_count(); row += 2) table[row][0] += 100;
  const Model model =
      TrainModelOrDie(table, {.width = 1, .height = 1, .scaling = Scaling::kRobust, .epochs = 0});
  EXPECT_NEAR(model.scaler.GetSlope(0), 0.01, 1e-4);
}

TEST(FitScalerTest, IntegerWeightEqualsRepeatedRows) {
  Table weighted = MakeRandomTable(1, 40, 3, 2);
  Table repeated{.width = 3};
  for (std::size_t row = 0; row < 40; ++row) {
    weighted.weights.push_back(row % 4);
    for (std::size_t i = 0; i < row % 4; ++i) repeated.values.append_range(weighted[row]);
  }
  for (const Scaling scaling : {Scaling::kZScore, Scaling::kMinMax, Scaling::kRobust}) {
    const TrainingOptions options{.width = 4, .height = 3, .scaling = scaling};
    EXPECT_LT(ComputeMaxAbsDifference(GetUnscaledCodebook(TrainModelOrDie(weighted, options)),
                                      GetUnscaledCodebook(TrainModelOrDie(repeated, options))),
              1e-4);
  }
}

TEST(FitScalerTest, FeatureWeightMultipliesDistanceTerm) {
  const Table origin{.width = 2, .values = {0, 0}};
  TrainingOptions options = MakeOptionsWithCodebook(origin);
  options.feature_weights = {{"f1", 4}};
  const Table row{.width = 2, .values = {3, 2}};
  EXPECT_THAT(FindTableBmus(TrainModelOrDie(origin, options), row).distances, ElementsAre(5));
  options.metric = Metric::kManhattan;
  EXPECT_THAT(FindTableBmus(TrainModelOrDie(origin, options), row).distances, ElementsAre(11));
  options.feature_weights = {{"unknown", 4}};
  EXPECT_THAT(GetStatusString(TrainAndValidate(origin, options)), HasSubstr("\"unknown\""));
}

TEST(FitScalerTest, ConstantColumnHasUnitScale) {
  const Table base_table = MakeRandomTable(2, 300, 3, 2);
  Table table = AppendColumn(base_table, "constant", MakeArithmeticSequence(300, 0.3, 0));
  table[5][3] = 0.1 + 0.2;
  EXPECT_EQ(TrainAndFindBmus(table), TrainAndFindBmus(base_table));

  for (const Model& model :
       {TrainModelOrDie(table), TrainModelOrDie(table, {.scaling = Scaling::kZScore})}) {
    EXPECT_EQ(model.scaler.GetSlope(3), 1);
    EXPECT_FALSE(IsFlagged(model, {0, 0, 0, 0.3 + 1e-9}));
    EXPECT_TRUE(IsFlagged(model, {0, 0, 0, 100.3}));
  }
}

}  // namespace
}  // namespace som
