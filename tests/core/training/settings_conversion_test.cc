#include "core/training/settings_conversion.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <utility>
#include <vector>

#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "som/v1/settings.pb.h"
#include "tests/core/proto_test_util.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(SettingsConversionTest, DistinguishesZeroFromUnset) {
  const auto options = *ToTrainingOptions(
      ParseTextProto<v1::TrainingSettings>("epochs: 0 sigma { end: 0 }"), kMaxColumnCount);
  EXPECT_EQ(options.epochs, 0);
  EXPECT_EQ(options.sigma.end, 0);
  EXPECT_EQ(options.sigma.start, std::nullopt);
  EXPECT_EQ(options.metric, std::nullopt);
}

TEST(SettingsConversionTest, SettingsRoundTripThroughModel) {
  const auto settings = ParseTextProto<v1::TrainingSettings>(R"(
      grid { width: 3 height: 4 lattice: LATTICE_HEX wrap_y: true }
      algorithm: ALGORITHM_ONLINE metric: METRIC_MANHATTAN scaling: SCALING_ROBUST
      epochs: 7 steps: 70 seed: 9 min_improvement: 0.25 start: START_RANDOM_VALUES
      neighbourhood: NEIGHBOURHOOD_BUBBLE row_order: ROW_ORDER_SEQUENTIAL
      sigma { start: 2 end: 1 decay: DECAY_INVERSE }
      learning_rate { start: 0.5 end: 0.125 decay: DECAY_EXPONENTIAL }
      scoring { method: SCORE_METHOD_RARITY false_alarm_rate: 0.05 contamination: 0.1 })");
  const TrainingOptions options = *ToTrainingOptions(settings, kMaxColumnCount);
  Model model{.grid = *ResolveGrid(options, 100, 2), .metric = ResolveMetric(options)};
  model.scaler.kind = ResolveScaling(options);
  model.training.config = ResolveTrainingConfig(options, model.grid, 100);
  model.scoring = {.method = *options.scoring.method,
                   .false_alarm_rate = *options.scoring.false_alarm_rate,
                   .contamination = *options.scoring.contamination};
  EXPECT_EQ(ToTrainingSettings(model).DebugString(), settings.DebugString());
}

TEST(SettingsConversionTest, UnknownEnumValueErrorNamesField) {
  for (const auto& [text, expected_error] :
       {std::pair{"metric: 99", "settings.metric has unknown enum value 99"},
        {"grid { lattice: -1 }", "settings.grid.lattice has unknown enum value -1"},
        {"sigma { decay: 5 }", "settings.sigma.decay has unknown enum value 5"},
        {"transforms { key: 'a' value: 3 }", "settings.transforms has unknown enum value 3"},
        {"scoring { method: 5 }", "scoring.method has unknown enum value 5"}}) {
    EXPECT_THAT(ToTrainingOptions(ParseTextProto<v1::TrainingSettings>(text), kMaxColumnCount)
                    .status()
                    .ToString(),
                HasSubstr(expected_error));
  }
}

TEST(SettingsConversionTest, ReadsColumnTypesAndSpecifiedTransforms) {
  const TrainingOptions options = *ToTrainingOptions(ParseTextProto<v1::TrainingSettings>(R"(
      categorical_columns: "status" numeric_columns: "size"
      transforms { key: "size" value: TRANSFORM_LOG }
      transforms { key: "load" value: TRANSFORM_UNSPECIFIED })"));
  EXPECT_THAT(options.categorical_columns, ElementsAre("status"));
  EXPECT_THAT(options.numeric_columns, ElementsAre("size"));
  EXPECT_THAT(options.transforms, ElementsAre(testing::Pair("size", Transform::kLog)));
}

TEST(SettingsConversionTest, SettingsOfMixedModelReproduceItsEncodings) {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 300);
  requests[0].load = 9999;
  std::vector<double> statuses(300, 200);
  statuses[1] = statuses[2] = 404;
  const Table table = AppendColumn(MakeRequestTable(requests), "status", statuses);
  const Model model = TrainModelOrDie(table, {.categorical_columns = {"status"}});
  EXPECT_TRUE(TrainModelOrDie(table, ToTrainingOptions(ToTrainingSettings(model)).value()).schema ==
              model.schema);
}

}  // namespace
}  // namespace som
