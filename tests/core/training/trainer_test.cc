#include "core/training/trainer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "core/dataset/dataset_builder.h"
#include "core/dataset/training_options.h"
#include "core/inference/bmu_lookup.h"
#include "core/model/model.h"
#include "tests/core/reference_som.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

constexpr std::array kAlgorithms = {Algorithm::kBatch, Algorithm::kOnline, Algorithm::kCompetitive};

TEST(TrainerTest, SingleEpochOrStepProducesFiniteCells) {
  for (const Algorithm algorithm : kAlgorithms) {
    for (const Decay decay : {Decay::kLinear, Decay::kExponential, Decay::kInverse}) {
      EXPECT_EQ(GetStatusString(TrainAndValidate(MakeRandomTable(1, 30, 3),
                                                 {.algorithm = algorithm,
                                                  .epochs = 1,
                                                  .steps = 1,
                                                  .sigma = {.decay = decay},
                                                  .learning_rate = {.decay = decay}})),
                "OK");
    }
  }
}

TEST(TrainerTest, QuantizationErrorIsMeanBmuDistance) {
  const Model model =
      TrainModelOrDie({.values = {1, 2, 9, 20}}, MakeOptionsWithCodebook({.values = {0, 10}}));
  EXPECT_EQ(model.training.quantization_error, 3.5);
  EXPECT_THAT(model.hits, ElementsAre(2, 2));
}

TEST(TrainerTest, LastProgressReportAndHitsMatchFinalCells) {
  Table table = MakeRandomTable(2, 3000, 5);
  for (std::size_t row = 0; row < table.row_count(); ++row) table.weights.push_back(row % 3);
  for (const Algorithm algorithm : kAlgorithms) {
    const TrainingOptions options{.algorithm = algorithm, .epochs = 4};
    DatasetBuilder builder = DatasetBuilder::Create(options).value();
    ASSERT_TRUE(builder.AddRows(table.ToRowBatch()).ok());
    std::vector<std::uint32_t> reported_epochs;
    double last_error = 0;
    const Model model = TrainModel(std::move(builder), [&](const TrainingProgress& progress) {
                          reported_epochs.push_back(progress.epoch);
                          last_error = progress.metrics.quantization_error;
                        }).value();

    const BmuResults bmus = FindTableBmus(model, table);
    std::vector<double> expected_hits(model.grid.cell_count());
    double distance_sum = 0;
    for (std::size_t row = 0; row < table.row_count(); ++row) {
      expected_hits[bmus.cells[row]] += table.weights[row];
      distance_sum += table.weights[row] * bmus.distances[row];
    }
    EXPECT_THAT(reported_epochs, ElementsAre(0, 1, 2, 3, 4));
    EXPECT_EQ(model.hits, expected_hits);
    EXPECT_EQ(last_error, model.training.quantization_error);
    EXPECT_NEAR(last_error, distance_sum / 3000, 1e-12);
  }
}

TEST(TrainerTest, DegenerateTablesAndGridsProduceValidModels) {
  const std::vector<std::pair<Table, TrainingOptions>> test_cases = {
      {{.width = 3, .values = {1, 2, 3}}, {}},
      {{.width = 2, .values = std::vector<double>(80, 7)}, {}},
      {MakeRandomTable(3, 50, 1), {}},
      {MakeRandomTable(3, 50, 4), {.width = 1, .height = 8}},
      {MakeRandomTable(3, 50, 4), {.width = 1, .height = 1}},
      {MakeRandomTable(3, 12, 100), {.width = 20, .height = 20}}};
  for (auto [table, options] : test_cases) {
    for (int variant = 0; variant < 36; ++variant) {
      options.algorithm = kAlgorithms[variant % 3];
      options.start = static_cast<Initialization>(variant / 3 % 3);
      options.scaling = static_cast<Scaling>(variant / 9);
      const BmuResults bmus = FindTableBmus(TrainModelOrDie(table, options), table);
      EXPECT_THAT(bmus.distances, Each(Lt(100))) << variant;
    }
  }
}

TEST(TrainerTest, SingleColumnLeavesNoEmptyCell) {
  const Model model = TrainModelOrDie(MakeRandomTable(4, 2000, 1), {.width = 6, .height = 6});
  EXPECT_EQ(std::ranges::count(model.hits, 0), 0);
}

TEST(TrainerTest, SmallSigmaUpdatesOnlyBmu) {
  for (const auto& [shape, sigma] :
       {std::pair{NeighbourhoodShape::kGaussian, 0.01}, {NeighbourhoodShape::kBubble, 0.5}}) {
    TrainingOptions options = MakeOptionsWithCodebook({.values = {0, 10, 20}}, 1);
    options.neighbourhood = shape;
    options.sigma.start = sigma;
    EXPECT_THAT(GetUnscaledCodebook(TrainModelOrDie({.values = {8, 9}}, options)).values,
                ElementsAre(0, 8.5, 20));
    options.algorithm = Algorithm::kOnline;
    EXPECT_THAT(GetUnscaledCodebook(TrainModelOrDie({.values = {8}}, options)).values,
                ElementsAre(0, 9, 20));
  }
}

TEST(TrainerTest, ResultIsIndependentOfThreadCount) {
  const tbb::global_control parallelism_limit(tbb::global_control::max_allowed_parallelism, 5);
  const Table table = AddMissingValues(MakeRandomTable(6, 5000, 80, 4, 0.2), 0.001);
  for (const Algorithm algorithm : {Algorithm::kBatch, Algorithm::kOnline}) {
    const auto train_with_threads = [&](int thread_count) {
      return tbb::task_arena(thread_count).execute([&] {
        return TrainModelOrDie(table, {.algorithm = algorithm, .steps = 1000});
      });
    };
    const Model single_threaded = train_with_threads(1);
    const Model multi_threaded = train_with_threads(5);
    EXPECT_TRUE(std::ranges::equal(single_threaded.cells.values(), multi_threaded.cells.values()));
    EXPECT_EQ(single_threaded.training.quantization_error,
              multi_threaded.training.quantization_error);
  }
}

TEST(TrainerTest, TrainingFromStartModelReducesError) {
  const Table table = MakeRandomTable(8, 1000, 3);
  const auto start_model =
      std::make_shared<const Model>(TrainModelOrDie(table, {.scoring = {.false_alarm_rate = 0.2}}));
  for (const Algorithm algorithm : {Algorithm::kBatch, Algorithm::kOnline}) {
    const Model refined =
        TrainModelOrDie(table, {.algorithm = algorithm, .start_model = start_model});
    EXPECT_EQ(refined.training.epochs.front().sigma, start_model->training.epochs.back().sigma);
    EXPECT_LT(refined.training.epochs.front().quantization_error,
              start_model->training.quantization_error);
    EXPECT_EQ(refined.scoring.false_alarm_rate, 0.2);
    EXPECT_LT(
        ComputeMaxAbsDifference(GetUnscaledCodebook(refined), GetUnscaledCodebook(*start_model)),
        1);
  }
  EXPECT_THAT(GetStatusString(TrainAndValidate(table, {.width = 3, .start_model = start_model})),
              HasSubstr("start_model determines the grid"));
}

TEST(TrainerTest, TrainingFromMixedStartModelKeepsEncodings) {
  const auto start_model =
      std::make_shared<const Model>(TrainModelOrDie(GenerateRequestTable(1, 2000)));
  std::vector<LoggedRequest> requests = GenerateRequests(2, 2000);
  requests[0].country = requests[1].country = "KP";
  const Table table = MakeRequestTable(requests);
  const Model refined = TrainModelOrDie(table, {.start_model = start_model});
  EXPECT_TRUE(refined.schema == start_model->schema);
  EXPECT_EQ(refined.scaler.factors, start_model->scaler.factors);
  EXPECT_NEAR(
      ReportMeasurement("rate", ComputeFlaggedFraction(refined, GenerateRequestTable(3, 10'000))),
      0.01, 0.005);

  const std::vector<std::string> served_features = {"method", "load", "country", "latency"};
  const Model reordered = TrainModelOrDie(
      table,
      {.start_model = start_model, .served_schema = FeatureSchema{.features = served_features}});
  EXPECT_EQ(reordered.schema.features, served_features);
  EXPECT_NEAR(reordered.training.quantization_error, refined.training.quantization_error, 1e-3);

  EXPECT_THAT(GetStatusString(TrainAndValidate(
                  table, {.start_model = start_model, .transforms = {{"load", Transform::kLog}}})),
              HasSubstr("start_model determines transforms"));
  EXPECT_THAT(GetStatusString(TrainAndValidate(
                  table, {.start_model = start_model, .categorical_columns = {"load"}})),
              HasSubstr("start_model determines the type of column \"load\""));
}

TEST(TrainerTest, MixedTableMatchesFalseAlarmRateForEveryAlgorithm) {
  constexpr std::size_t kSeedCount = 24;
  for (const Algorithm algorithm : kAlgorithms) {
    double rate = 0;
    for (std::size_t seed = 0; seed < kSeedCount; ++seed) {
      const Model model =
          TrainModelOrDie(GenerateRequestTable(seed, 3000), {.algorithm = algorithm});
      rate += ComputeFlaggedFraction(model, GenerateRequestTable(100 + seed, 5000)) / kSeedCount;
    }
    EXPECT_NEAR(ReportMeasurement("rate", rate), 0.01, 0.003);
  }
}

TEST(TrainerTest, StopsEarlyBelowMinImprovement) {
  const TrainingRecord record =
      TrainModelOrDie(MakeRandomTable(9, 500, 2),
                      {.epochs = 500, .sigma = {.start = 1, .end = 1}, .min_improvement = 0.001})
          .training;
  ASSERT_LT(record.epochs.size(), 100);
  EXPECT_GE(record.quantization_error, 0.999 * record.epochs.end()[-2].quantization_error);
}

TEST(TrainerTest, EarlyStoppingMatchesDefaultQuality) {
  const Table table = MakeRandomTable(9, 1000, 20);
  for (const Algorithm algorithm : kAlgorithms) {
    const TrainingRecord early_stopped =
        TrainModelOrDie(table, {.algorithm = algorithm, .epochs = 500, .min_improvement = 0.01})
            .training;
    EXPECT_LT(early_stopped.epochs.size(), 30);
    EXPECT_LT(early_stopped.quantization_error,
              1.01 * TrainModelOrDie(table, {.algorithm = algorithm}).training.quantization_error);
  }
}

TEST(TrainerTest, StopRequestReturnsCancelled) {
  const TrainingOptions options{.algorithm = Algorithm::kOnline, .steps = 1'000'000'000'000};
  DatasetBuilder builder = DatasetBuilder::Create(options).value();
  ASSERT_TRUE(builder.AddRows(MakeRandomTable(10, 100, 2).ToRowBatch()).ok());
  std::stop_source stop_source;
  EXPECT_THAT(GetStatusString(TrainModel(
                  std::move(builder), [&](const TrainingProgress&) { stop_source.request_stop(); },
                  stop_source.get_token())),
              HasSubstr("CANCELLED"));
}

}  // namespace
}  // namespace som
