#include "core/inference/predictor.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/inference/bmu_lookup.h"
#include "core/inference/score.h"
#include "core/io/model_file.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

// Concatenates the results of a lookup and of scoring with every method.
std::vector<double> ComputePredictions(const Predictor& predictor, const Table& rows) {
  const BmuResults bmus = predictor.FindBmus(rows.ToRowBatch(), {.k = 2}).value();
  std::vector<double> predictions = bmus.distances;
  predictions.append_range(bmus.cells);
  for (const auto method : {ScoreMethod::kCombined, ScoreMethod::kDistance, ScoreMethod::kRarity,
                            ScoreMethod::kLocal}) {
    const Scores scores = predictor.ScoreRows(rows.ToRowBatch(), {.method = method}).value();
    predictions.append_range(scores.scores);
    predictions.append_range(scores.p_values);
    predictions.append_range(scores.is_anomaly);
  }
  return predictions;
}

TEST(PredictorTest, ResultsAreUnchangedByMoveOrModelFileRoundTrip) {
  const Table training_rows = MakeRandomTable(1, 1000, 12, 2, 0.1);
  const Table rows = AddMissingValues(MakeRandomTable(2, 200, 12), 0.02);
  for (const Metric metric : {Metric::kEuclidean, Metric::kCosine, Metric::kManhattan}) {
    SCOPED_TRACE(std::format("metric {}", std::to_underlying(metric)));
    auto original = std::make_unique<Predictor>(TrainModelOrDie(training_rows, {.metric = metric}));
    const std::vector<double> expected = ComputePredictions(*original, rows);

    Predictor decoded(DecodeModel(EncodeModel(original->model())).value());
    EXPECT_EQ(ComputePredictions(decoded, rows), expected);

    Predictor moved(std::move(*original));
    original.reset();
    EXPECT_EQ(ComputePredictions(moved, rows), expected);

    moved = std::move(decoded);
    EXPECT_EQ(ComputePredictions(moved, rows), expected);
  }
}

TEST(PredictorTest, FlagsOutlierWithFiftyTrainingRows) {
  for (int seed = 0; seed < 40; ++seed) {
    EXPECT_TRUE(IsFlagged(TrainModelOrDie(RowGenerator(3, seed).GenerateRows(50)), {10, 0, 0}))
        << seed;
  }
}

TEST(PredictorTest, FlagsChangeInConstantFeatureButNotRoundingNoise) {
  const Model model = TrainModelOrDie(
      RowGenerator(3, 1).GenerateRows(500, [](std::size_t, std::span<double> row) { row[1] = 7; }));
  EXPECT_FALSE(IsFlagged(model, {0, 7 + 1e-9, 0}));
  EXPECT_TRUE(IsFlagged(model, {0, 107, 0}));
}

TEST(PredictorTest, DoesNotFlagFrequentDiscreteRows) {
  Table table = RepeatRow({0, 0}, 700);
  table.Append(RepeatRow({1, 0}, 250)).Append(RepeatRow({1, 1}, 50));
  const Model model = TrainModelOrDie(table);
  for (const auto method : {ScoreMethod::kCombined, ScoreMethod::kDistance, ScoreMethod::kRarity,
                            ScoreMethod::kLocal}) {
    EXPECT_EQ(ComputeFlaggedFraction(model, table, {.method = method}), 0);
  }
  EXPECT_TRUE(IsFlagged(model, {5, 5}));
}

TEST(PredictorTest, FlagsOutOfRangeValuesWithFiniteScore) {
  for (const Metric metric : {Metric::kEuclidean, Metric::kManhattan}) {
    const Model model = TrainModelOrDie(RowGenerator(3, 1).GenerateRows(300), {.metric = metric});
    for (const double value : {1.8e19, -1e300, std::numeric_limits<double>::max()}) {
      const Scores scores = ScoreTable(model, RepeatRow({0, value, 0}, 1), {.explain = 1});
      EXPECT_TRUE(scores.is_anomaly[0] && std::isfinite(scores.scores[0]) && scores.errors.empty());
      EXPECT_LT(scores.p_values[0], 1e-12);
      EXPECT_EQ(scores.explanations[0].features[0].observed, value);
      EXPECT_NEAR(scores.explanations[0].features[0].fraction, 1, 1e-9);
    }
  }
}

TEST(PredictorTest, InvalidRowIsFlaggedWithoutFailingBatch) {
  const Model model = TrainModelOrDie(RowGenerator(2, 1).GenerateRows(300));
  const Scores scores =
      ScoreTable(model, {.width = 2, .values = {0, 0, kNaN, kNaN, 0, kNaN}}, {.explain = 2});
  EXPECT_EQ(scores.is_anomaly, (std::vector<std::uint8_t>{0, 1, 0}));
  EXPECT_EQ(scores.cells[1], kNoCell);
  EXPECT_TRUE(std::isnan(scores.scores[1]) && std::isnan(scores.p_values[1]));
  ASSERT_EQ(scores.errors.size(), 1U);
  EXPECT_TRUE(scores.explanations[1].features.empty());
  EXPECT_EQ(scores.explanations[2].features.size(), 1U);
}

TEST(PredictorTest, RejectsInvalidOptionsAndUncalibratedModel) {
  const Table rows = RowGenerator(2, 1).GenerateRows(30);
  Model model = TrainModelOrDie(rows);
  const auto get_status = [&](const ScoreOptions& options) {
    return Predictor(model).ScoreRows(rows.ToRowBatch(), options).status();
  };
  for (const double rate : {0.0, 1.0, kNaN}) {
    EXPECT_TRUE(absl::IsInvalidArgument(get_status({.false_alarm_rate = rate})));
  }
  EXPECT_TRUE(absl::IsInvalidArgument(get_status({.explain = 65})));
  model.scoring = {};
  EXPECT_TRUE(absl::IsFailedPrecondition(get_status({})));
}

TEST(PredictorTest, LocalMethodRequiresLocalScorer) {
  const Table rows = RowGenerator(2, 1).GenerateRows(100);
  const Predictor predictor(TrainModelOrDie(rows, {.scoring = {.method = ScoreMethod::kCombined}}));
  EXPECT_TRUE(absl::IsFailedPrecondition(
      predictor.ScoreRows(rows.ToRowBatch(), {.method = ScoreMethod::kLocal}).status()));
}

}  // namespace
}  // namespace som
