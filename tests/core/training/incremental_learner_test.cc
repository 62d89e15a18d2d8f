#include "core/training/incremental_learner.h"

#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <span>
#include <vector>

#include "core/model/model.h"
#include "core/monitoring/drift.h"
#include "core/monitoring/drift_window.h"
#include "tests/core/monitoring/drift_test_util.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(IncrementalLearnerTest, TracksGradualDriftUnlikeStaticModel) {
  const std::size_t total_row_count = SelectTestSize(60'000, 300'000);
  const auto add_linear_drift = [](std::size_t row_index, std::span<double> row) {
    row[0] += 6e-5 * static_cast<double>(row_index);
    row[1] -= 3e-5 * static_cast<double>(row_index);
  };
  for (const Algorithm algorithm : {Algorithm::kBatch, Algorithm::kOnline}) {
    const Model static_model =
        TrainModelOrDie(RowGenerator(6, 1).GenerateRows(2000), {.algorithm = algorithm});
    IncrementalLearner learner = IncrementalLearner::Create(static_model).value();
    RowGenerator generator(6, 2);
    double static_alarm_rate = 0;
    double learner_alarm_rate = 0;
    for (std::size_t processed_count = 0; processed_count < total_row_count;
         processed_count += 1000) {
      const Table rows = generator.GenerateRows(1000, add_linear_drift);
      static_alarm_rate += ComputeFlaggedFraction(static_model, rows) * 1000 / total_row_count;
      learner_alarm_rate +=
          ComputeFlaggedFraction(learner.TakeSnapshot(), rows) * 1000 / total_row_count;
      ASSERT_TRUE(learner.AddRows(rows.ToRowBatch()).ok());
    }
    EXPECT_GT(ReportMeasurement("static model", static_alarm_rate), 0.1);
    EXPECT_LT(ReportMeasurement("incremental learner", learner_alarm_rate), 0.02);
    EXPECT_TRUE(ValidateModel(learner.TakeSnapshot()).ok());
  }
}

TEST(IncrementalLearnerTest, AlarmRateAndMemoryAreStableOnStationaryStream) {
  RowGenerator generator(4, 1);
  IncrementalLearner learner =
      IncrementalLearner::Create(TrainModelOrDie(generator.GenerateRows(2000))).value();
  const auto learn_and_measure_heap = [&](std::size_t row_count) {
    for (std::size_t processed_count = 0; processed_count < row_count; processed_count += 10'000) {
      EXPECT_TRUE(learner.AddRows(generator.GenerateRows(10'000).ToRowBatch()).ok());
    }
    return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd);
  };
  const double initial_heap_bytes = learn_and_measure_heap(20'000);
  EXPECT_LT(ReportMeasurement(
                "heap growth in bytes",
                learn_and_measure_heap(SelectTestSize(80'000, 10'000'000)) - initial_heap_bytes),
            100'000);
  const LearnCounts& counts = learner.counts();
  EXPECT_NEAR(ReportMeasurement("held-back fraction",
                                1.0 * counts.held_back_row_count /
                                    (counts.held_back_row_count + counts.learned_row_count)),
              0.01, 0.003);
  EXPECT_NEAR(SumValues(learner.TakeSnapshot().hits), 2000 / std::numbers::ln2, 100);
}

TEST(IncrementalLearnerTest, PreservesFalseAlarmRateForEveryMethodAndMetric) {
  for (const auto method : {ScoreMethod::kCombined, ScoreMethod::kDistance, ScoreMethod::kRarity,
                            ScoreMethod::kLocal}) {
    for (const Metric metric : {Metric::kEuclidean, Metric::kCosine, Metric::kManhattan}) {
      RowGenerator generator(4, 1);
      const Model model = TrainModelOrDie(
          generator.GenerateRows(2000),
          {.metric = metric, .scoring = {.method = method, .false_alarm_rate = 0.05}});
      IncrementalLearner learner = IncrementalLearner::Create(model).value();
      ASSERT_TRUE(
          learner.AddRows(generator.GenerateRows(SelectTestSize(30'000, 300'000)).ToRowBatch())
              .ok());
      EXPECT_NEAR(ReportMeasurement("rate", ComputeFlaggedFraction(learner.TakeSnapshot(),
                                                                   generator.GenerateRows(10'000))),
                  0.05, 0.025);
    }
  }
}

TEST(IncrementalLearnerTest, DoesNotFlagFrequentDiscreteRows) {
  const std::vector<RowTransform> discretizers = {
      [](std::size_t, std::span<double> row) {
        for (double& value : row) value = value > 0.25 ? 1 : 0;
      },
      [](std::size_t, std::span<double> row) {
        for (double& value : row) value = std::round(2.5 * std::erf(value / std::numbers::sqrt2));
      }};
  for (const RowTransform& discretize : discretizers) {
    RowGenerator generator(2, 1);
    IncrementalLearner learner =
        IncrementalLearner::Create(TrainModelOrDie(generator.GenerateRows(2000, discretize)))
            .value();
    double max_alarm_rate = 0;
    for (int chunk = 0; chunk < 30; ++chunk) {
      const Table rows = generator.GenerateRows(1000, discretize);
      max_alarm_rate =
          std::max(max_alarm_rate, ComputeFlaggedFraction(learner.TakeSnapshot(), rows));
      ASSERT_TRUE(learner.AddRows(rows.ToRowBatch()).ok());
    }
    EXPECT_LT(ReportMeasurement("maximum alarm rate", max_alarm_rate), 0.02);
    EXPECT_EQ(ComputeFlaggedFraction(learner.TakeSnapshot(), RepeatRow({9, 9}, 1)), 1);
  }
}

TEST(IncrementalLearnerTest, HoldsBackOutlierBurstByDefault) {
  RowGenerator generator(4, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(1000));
  const Table outlier = RepeatRow({6, 0, 0, 0}, 1);
  for (const std::size_t normal_row_count : {0, 1, 5}) {
    IncrementalLearner learner = IncrementalLearner::Create(model).value();
    for (int i = 0; i < 500; ++i) {
      ASSERT_TRUE(
          learner.AddRows(generator.GenerateRows(normal_row_count).Append(outlier).ToRowBatch())
              .ok());
    }
    EXPECT_GE(learner.counts().held_back_row_count, 500U);
    EXPECT_EQ(ComputeFlaggedFraction(learner.TakeSnapshot(), outlier), 1) << normal_row_count;
  }
}

TEST(IncrementalLearnerTest, AcceptFlaggedLearnsShiftedDistribution) {
  RowGenerator generator(4, 1);
  IncrementalLearner learner =
      IncrementalLearner::Create(TrainModelOrDie(generator.GenerateRows(1000))).value();
  ASSERT_TRUE(learner
                  .AddRows(generator.GenerateRows(20'000, MakeShiftTransform(10)).ToRowBatch(),
                           /*accept_flagged=*/true)
                  .ok());
  const Model model = learner.TakeSnapshot();
  EXPECT_EQ(learner.counts().learned_row_count, 20'000U);
  EXPECT_EQ(ComputeFlaggedFraction(model, RepeatRow({0, 0, 0, 0}, 1)), 1);
  DriftWindow window;
  const DriftReport drift =
      ScoreAndMeasureDrift(generator.GenerateRows(3000, MakeShiftTransform(10)), model, window);
  EXPECT_EQ(drift.verdict, DriftVerdict::kStable);
  EXPECT_LT(drift.alarm_rate, 0.02);
}

TEST(IncrementalLearnerTest, IsIndependentOfBatchSize) {
  for (const Metric metric : {Metric::kEuclidean, Metric::kCosine, Metric::kManhattan}) {
    RowGenerator generator(3, 1);
    const Model model = TrainModelOrDie(generator.GenerateRows(500), {.metric = metric});
    IncrementalLearner per_row_learner = IncrementalLearner::Create(model).value();
    Table all_rows{.width = 3};
    for (int i = 0; i < 300; ++i) {
      const Table row = generator.GenerateRows(1, MakeShiftTransform(i % 7 == 0 ? kNaN : 0));
      ASSERT_TRUE(per_row_learner.AddRows(row.ToRowBatch()).ok());
      all_rows.Append(row);
    }
    IncrementalLearner batch_learner = IncrementalLearner::Create(model).value();
    ASSERT_TRUE(batch_learner.AddRows(all_rows.ToRowBatch()).ok());
    EXPECT_TRUE(batch_learner.TakeSnapshot().scoring == per_row_learner.TakeSnapshot().scoring);
    EXPECT_TRUE(ValidateModel(batch_learner.TakeSnapshot()).ok());
  }
}

TEST(IncrementalLearnerTest, SkipsAndReportsInvalidRows) {
  const Model model = TrainModelOrDie(RowGenerator(2, 1).GenerateRows(300));
  EXPECT_FALSE(IncrementalLearner::Create(model, {.half_life_rows = 99}).ok());
  IncrementalLearner learner = IncrementalLearner::Create(model).value();
  ASSERT_TRUE(learner.AddRows(RepeatRow({0, 0}, 70).ToRowBatch()).ok());
  EXPECT_FALSE(learner.AddRows(RepeatRow({0, 0, 0}, 1).ToRowBatch()).ok());
  ASSERT_TRUE(
      learner.AddRows(Table{.width = 2, .values = {kNaN, kNaN, 1e300, 0}}.ToRowBatch(), true).ok());
  EXPECT_EQ(learner.counts().learned_row_count, 70U);
  EXPECT_EQ(learner.counts().failed_rows.count, 2U);
  EXPECT_EQ(learner.counts().failed_rows.first_error, "row 70: every value is missing");
}

TEST(IncrementalLearnerTest, PreservesFalseAlarmRateAndSchemaOfMixedModel) {
  const Model model = TrainModelOrDie(GenerateRequestTable(1, 2000));
  IncrementalLearner learner = IncrementalLearner::Create(model).value();
  ASSERT_TRUE(learner.AddRows(GenerateRequestTable(2, 20'000).ToRowBatch()).ok());
  const Model learned = learner.TakeSnapshot();
  EXPECT_TRUE(ValidateModel(learned).ok());
  EXPECT_TRUE(learned.schema == model.schema);
  EXPECT_NEAR(
      ReportMeasurement("rate", ComputeFlaggedFraction(learned, GenerateRequestTable(3, 10'000))),
      0.01, 0.005);
  EXPECT_EQ(ComputeFlaggedFraction(learned, MakeRequestTable({{.country = "KP"}})), 1);
}

TEST(IncrementalLearnerTest, AcceptFlaggedLearnsNewPairingWithoutMaskingOutliers) {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 2000);
  for (LoggedRequest& request : requests) {
    if (request.country == "FR") request.method = "POST";
  }
  IncrementalLearner learner =
      IncrementalLearner::Create(TrainModelOrDie(MakeRequestTable(requests))).value();
  const Table new_pairing = MakeRequestTable({{.country = "FR", .method = "GET"}});
  EXPECT_EQ(ComputeFlaggedFraction(learner.TakeSnapshot(), new_pairing), 1);
  ASSERT_TRUE(
      learner.AddRows(GenerateRequestTable(2, 20'000).ToRowBatch(), /*accept_flagged=*/true).ok());
  const Model learned = learner.TakeSnapshot();
  EXPECT_EQ(ComputeFlaggedFraction(learned, new_pairing), 0);
  EXPECT_EQ(ComputeFlaggedFraction(learned, MakeRequestTable({{.load = 4.5}})), 1);
}

}  // namespace
}  // namespace som
