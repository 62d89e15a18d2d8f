#include "core/dataset/fit_transforms.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Trains on two Gaussian columns, after applying `change_value(row_index, value)` to the first.
Model TrainWithChangedColumn(const auto& change_value, TrainingOptions options = {}) {
  options.width = options.height = 3;
  return TrainModelOrDie(
      RowGenerator(2, 1).GenerateRows(2000,
                                      [&](std::size_t row_index, std::span<double> row) {
                                        row[0] = change_value(row_index, row[0]);
                                      }),
      options);
}

TEST(FitTransformsTest, LeavesOrdinaryColumnsUnchanged) {
  const std::vector<double (*)(std::size_t, double)> ordinary_columns = {
      [](std::size_t, double x) { return x; },
      [](std::size_t, double x) { return 1e9 + x; },
      [](std::size_t, double x) { return std::abs(x); },
      [](std::size_t, double x) { return std::round(x); },
      [](std::size_t, double x) { return x > 2.5 ? 1.0 : 0.0; },
      [](std::size_t, double x) { return x > 0 ? x + 100 : x; }};
  for (std::size_t i = 0; i < ordinary_columns.size(); ++i) {
    EXPECT_TRUE(TrainWithChangedColumn(ordinary_columns[i]).schema.encodings.empty()) << i;
  }
}

TEST(FitTransformsTest, ChoosesLogForHeavyTailInAnyUnit) {
  for (const double unit : {1e-9, 1.0, 1e9}) {
    const Model model = TrainWithChangedColumn(
        [&](std::size_t row, double x) { return row % 4 == 0 ? 0 : unit * std::exp(1.5 * x); });
    EXPECT_EQ(model.schema.encoding(0).transform(), Transform::kLog) << unit;
    EXPECT_EQ(model.schema.encoding(1).transform(), Transform::kNone) << unit;
    EXPECT_NEAR(model.encoder().DecodeValue(0, model.encoder().EncodeValue(0, unit)) / unit, 1,
                1e-6);
  }
}

TEST(FitTransformsTest, FindsSentinelAndScalesByOtherValues) {
  for (const double sentinel : {9999.0, -999.0}) {
    for (const std::size_t period : {2000, 100, 3}) {
      const Model model = TrainWithChangedColumn(
          [&](std::size_t row, double x) { return row % period == 1 ? sentinel : x; });
      EXPECT_THAT(model.encoder().DecodeSentinels(0), ElementsAre(sentinel)) << period;
      EXPECT_NEAR(model.scaler.GetSlope(0), 1, 0.1) << period;
      EXPECT_EQ(model.cells.width(), 3);
    }
  }
}

TEST(FitTransformsTest, FindsSentinelsAtBothEnds) {
  const Model model = TrainWithChangedColumn(
      [](std::size_t row, double x) { return row % 10 == 0 ? std::copysign(9999, x) : x; });
  EXPECT_THAT(model.encoder().DecodeSentinels(0), ElementsAre(-9999, 9999));
}

TEST(FitTransformsTest, CompressesScatteredOutliers) {
  const Model model = TrainWithChangedColumn(
      [](std::size_t row, double x) { return row % 200 == 0 ? 1e4 * x : x; });
  const FeatureEncoder encoder = model.encoder();
  EXPECT_GT(encoder.EncodeValue(0, 1) - encoder.EncodeValue(0, 0), 0.25);
}

TEST(FitTransformsTest, ExplicitScalingDisablesLogAndOnlyZScoreKeepsSentinels) {
  const auto make_heavy_tail_with_sentinel = [](std::size_t row, double x) {
    return row % 50 == 0 ? -9999 : std::exp(x);
  };
  const FeatureEncoding automatic =
      TrainWithChangedColumn(make_heavy_tail_with_sentinel).schema.encoding(0);
  EXPECT_EQ(automatic.transform(), Transform::kLog);
  EXPECT_EQ(automatic.sentinels.size(), 1);
  const FeatureEncoding z_score =
      TrainWithChangedColumn(make_heavy_tail_with_sentinel, {.scaling = Scaling::kZScore})
          .schema.encoding(0);
  EXPECT_EQ(z_score.transform(), Transform::kNone);
  EXPECT_EQ(z_score.sentinels, automatic.sentinels);
  for (const TrainingOptions& options :
       {TrainingOptions{.scaling = Scaling::kMinMax}, TrainingOptions{.metric = Metric::kCosine}}) {
    EXPECT_TRUE(
        TrainWithChangedColumn(make_heavy_tail_with_sentinel, options).schema.encodings.empty());
  }
}

TEST(FitTransformsTest, ExplicitTransformOverridesAutomaticChoice) {
  const FeatureSchema schema =
      TrainModelOrDie(GenerateRequestTable(1, 500),
                      {.transforms = {{"latency", Transform::kNone}, {"load", Transform::kLog}}})
          .schema;
  EXPECT_EQ(schema.encoding(kLatencyColumn).transform(), Transform::kNone);
  EXPECT_EQ(schema.encoding(kLoadColumn).transform(), Transform::kLog);
}

TEST(FitTransformsTest, InvalidTransformErrorNamesColumn) {
  const Table table = GenerateRequestTable(1, 50);
  EXPECT_THAT(GetStatusString(TrainAndValidate(table, {.transforms = {{"size", Transform::kLog}}})),
              AllOf(HasSubstr("transforms"), HasSubstr("\"size\"")));
  EXPECT_THAT(
      GetStatusString(TrainAndValidate(table, {.transforms = {{"country", Transform::kLog}}})),
      HasSubstr("\"country\" is categorical"));
}

}  // namespace
}  // namespace som
