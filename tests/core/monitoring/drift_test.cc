#include "core/monitoring/drift.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "core/model/model.h"
#include "core/monitoring/drift_window.h"
#include "core/training/incremental_learner.h"
#include "tests/core/monitoring/drift_test_util.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Returns the maximum drift magnitude over a stream with the training distribution.
double MeasureMaxDrift(RowGenerator generator, const RowTransform& transform = {}) {
  const Model model = TrainModelOrDie(generator.GenerateRows(6000, transform));
  DriftWindow window;
  double max_magnitude = 0;
  for (std::size_t row_count = 0; row_count < SelectTestSize(20'000, 1'000'000); row_count += 250) {
    max_magnitude = std::max(
        max_magnitude,
        ScoreAndMeasureDrift(generator.GenerateRows(250, transform), model, window).magnitude);
  }
  EXPECT_EQ(MeasureDrift(model, window)->verdict, DriftVerdict::kStable);
  return max_magnitude;
}

std::vector<std::size_t> GetDriftedFeatures(const DriftReport& drift) {
  std::vector<std::size_t> features;
  features.reserve(drift.features.size());
  for (const FeatureShift& shift : drift.features) features.push_back(shift.feature);
  std::ranges::sort(features);
  return features;
}

DriftReport MeasureDriftInNewWindow(const Table& rows, const Model& model) {
  DriftWindow window;
  return ScoreAndMeasureDrift(rows, model, window);
}

void ExpectDriftInFeatures(const std::vector<std::size_t>& features, const Table& rows,
                           const Model& model) {
  const DriftReport drift = MeasureDriftInNewWindow(rows, model);
  EXPECT_EQ(drift.verdict, DriftVerdict::kDrifted) << drift.summary;
  EXPECT_EQ(GetDriftedFeatures(drift), features);
  for (const std::size_t feature : features) {
    EXPECT_TRUE(drift.summary.contains('"' + model.schema.features[feature] + '"'))
        << drift.summary;
  }
}

void ExpectUnitShiftDetected(const Model& model) {
  RowGenerator generator(model.schema.features.size(), 9);
  EXPECT_EQ(MeasureDriftInNewWindow(generator.GenerateRows(3000), model).verdict,
            DriftVerdict::kStable);
  const DriftReport drift =
      MeasureDriftInNewWindow(generator.GenerateRows(3000, MakeShiftTransform(1)), model);
  EXPECT_EQ(drift.verdict, DriftVerdict::kDrifted);
  ASSERT_EQ(GetDriftedFeatures(drift), std::vector<std::size_t>{0});
  EXPECT_NEAR(drift.features[0].shift, 1, 0.2);
}

// Makes feature 0 missing in `percent` of every 100 rows.
RowTransform MakeMissingValueTransform(std::size_t percent) {
  return [percent](std::size_t row_index, std::span<double> row) {
    if (row_index * 37 % 100 < percent) row[0] = kNaN;
  };
}

RowTransform MakeConstantTransform(double value) {
  return [value](std::size_t, std::span<double> row) { row[0] = value; };
}

TEST(DriftTest, StableForUnchangedDistribution) {
  EXPECT_LT(ReportMeasurement("independent", MeasureMaxDrift(RowGenerator(10, 1))), 1);
  for (std::size_t seed = 0; seed < SelectTestSize(1, 10); ++seed) {
    EXPECT_LT(ReportMeasurement("autocorrelated", MeasureMaxDrift(RowGenerator(10, seed, 0.9))), 1);
  }
}

TEST(DriftTest, StableForCycleShorterThanWindow) {
  for (const double period : {500, 2000, 2850}) {
    const auto add_cycle = [&](std::size_t row_index, std::span<double> row) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(row_index) / period;
      row[0] += 4 * std::sin(angle);
      row[1] += 4 * std::cos(angle);
    };
    EXPECT_LT(ReportMeasurement("cyclic", MeasureMaxDrift(RowGenerator(10, 3), add_cycle)), 1);
  }
}

TEST(DriftTest, DetectsTwoShiftedFeaturesWithinTwoThousandRows) {
  const auto shift_two_features = [](std::size_t, std::span<double> row) {
    row[3] += 1;
    row[7] -= 1;
  };
  std::size_t max_detection_rows = 0;
  for (std::size_t seed = 0; seed < SelectTestSize(2, 50); ++seed) {
    RowGenerator generator(10, seed);
    const Model model = TrainModelOrDie(generator.GenerateRows(5000));
    DriftWindow window;
    DriftReport drift =
        ScoreAndMeasureDrift(generator.GenerateRows(seed % 2 == 0 ? 10'000 : 0), model, window);
    std::size_t row_count = 0;
    for (; row_count < 5000 && drift.verdict != DriftVerdict::kDrifted; row_count += 50) {
      drift = ScoreAndMeasureDrift(generator.GenerateRows(50, shift_two_features), model, window);
    }
    max_detection_rows = std::max(max_detection_rows, row_count);
    ASSERT_EQ(drift.features.size(), 2U);
    std::ranges::sort(drift.features, {}, &FeatureShift::shift);
    EXPECT_EQ(drift.features[0].feature, 7U);
    EXPECT_EQ(drift.features[1].feature, 3U);
  }
  EXPECT_LE(ReportMeasurement("maximum rows until detection", max_detection_rows), 2000);
}

TEST(DriftTest, ReportsLargeShiftInOriginalUnits) {
  RowGenerator generator(3, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(2000, MakeShiftTransform(500)));
  DriftWindow window;
  const DriftReport drift =
      ScoreAndMeasureDrift(generator.GenerateRows(3000, MakeShiftTransform(600)), model, window);
  EXPECT_EQ(drift.verdict, DriftVerdict::kDrifted);
  EXPECT_EQ(drift.alarm_rate, 1);
  EXPECT_NEAR(drift.expected_alarm_rate, 0.01, 1e-9);
  EXPECT_NEAR(drift.features.at(0).training_mean, 500, 0.1);
  EXPECT_NEAR(drift.features.at(0).live_mean, 600, 0.1);
  EXPECT_NEAR(drift.features.at(0).shift, 100, 5);
  EXPECT_GT(drift.cells.at(0).live_fraction, 0.5);
}

TEST(DriftTest, DetectsVarianceChange) {
  for (const double factor : {0.1, 1.6}) {
    RowGenerator generator(4, 1);
    const Model model = TrainModelOrDie(generator.GenerateRows(3000));
    DriftWindow window;
    const Table rows = generator.GenerateRows(3000, [&](std::size_t, std::span<double> row) {
      for (double& value : row) value *= factor;
    });
    EXPECT_EQ(ScoreAndMeasureDrift(rows, model, window).verdict, DriftVerdict::kDrifted) << factor;
  }
}

TEST(DriftTest, IgnoresRareOutliersAndRoundingInConstantFeature) {
  const auto fix_feature_1 = [](double value) {
    return [value](std::size_t, std::span<double> row) { row[1] = value; };
  };
  RowGenerator generator(3, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(2000, fix_feature_1(7)));
  DriftWindow window;
  Table rows = generator.GenerateRows(2000, fix_feature_1(7 + 1e-9));
  EXPECT_EQ(
      ScoreAndMeasureDrift(rows.Append(RepeatRow({1e300, 7, kNaN}, 5)), model, window).verdict,
      DriftVerdict::kStable);
  EXPECT_EQ(ScoreAndMeasureDrift(generator.GenerateRows(3000, fix_feature_1(8)), model, window)
                .features.at(0)
                .feature,
            1U);
}

TEST(DriftTest, ReportsEntirelyMissingFeatures) {
  RowGenerator generator(6, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(3000));
  const Table rows = generator.GenerateRows(
      3000, [](std::size_t, std::span<double> row) { row[1] = row[2] = row[5] = kNaN; });
  ExpectDriftInFeatures({1, 2, 5}, rows, model);
  EXPECT_TRUE(std::isnan(MeasureDriftInNewWindow(rows, model).features.at(0).live_mean));
}

TEST(DriftTest, ComparesMissingRateWithTraining) {
  for (const auto& [training_percent, live_percent] :
       {std::pair(0, 20), {40, 100}, {40, 0}, {93, 100}}) {
    RowGenerator generator(6, 1);
    const Model model =
        TrainModelOrDie(generator.GenerateRows(3000, MakeMissingValueTransform(training_percent)));
    EXPECT_EQ(MeasureDriftInNewWindow(
                  generator.GenerateRows(3000, MakeMissingValueTransform(training_percent)), model)
                  .verdict,
              DriftVerdict::kStable);
    ExpectDriftInFeatures(
        {0}, generator.GenerateRows(3000, MakeMissingValueTransform(live_percent)), model);
  }
}

TEST(DriftTest, ReportsFeatureConstantAtItsMean) {
  for (const Metric metric : {Metric::kEuclidean, Metric::kCosine, Metric::kManhattan}) {
    RowGenerator generator(6, 1);
    const Model model = TrainModelOrDie(generator.GenerateRows(3000), {.metric = metric});
    ExpectDriftInFeatures({0}, generator.GenerateRows(3000, MakeConstantTransform(0)), model);
  }
  RowGenerator generator(6, 2);
  const Model skewed = TrainModelOrDie(generator.GenerateRows(
      3000, [](std::size_t, std::span<double> row) { row[0] = std::exp(row[0]); }));
  ExpectDriftInFeatures({0}, generator.GenerateRows(3000, MakeConstantTransform(std::exp(0.5))),
                        skewed);
}

TEST(DriftTest, StableForFeaturesSparseOrMissingInTraining) {
  const auto make_sparse = [](std::size_t row_index, std::span<double> row) {
    row[0] = 7;
    row[1] = row[1] > 3.3 ? 1 : 0;
    row[2] = row[2] > 2 ? 1 : 0;
    row[3] = row_index % 2850 < 1425 ? 1 : 0;
    if (row_index % 2850 < 1000) row[4] = kNaN;
    if (row[5] > 0.25) row[5] = kNaN;
    if (row[6] > -2) row[6] = kNaN;
    row[7] = row[7] > 2.2 ? 1e6 : 0;
    row[8] = std::exp(2 * row[8]);
  };
  for (const double autocorrelation : {0.0, 0.9}) {
    EXPECT_LT(ReportMeasurement("sparse",
                                MeasureMaxDrift(RowGenerator(10, 1, autocorrelation), make_sparse)),
              1);
  }
}

TEST(DriftTest, LearningAndRecalibrationUpdateMissingRate) {
  RowGenerator generator(6, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(1000));
  const Table incomplete_rows = generator.GenerateRows(8000, MakeMissingValueTransform(50));
  IncrementalLearner learner = IncrementalLearner::Create(model).value();
  ASSERT_TRUE(learner.AddRows(incomplete_rows.ToRowBatch()).ok());
  for (const Model& updated :
       {learner.TakeSnapshot(), RecalibrateOnTable(model, incomplete_rows)}) {
    EXPECT_EQ(MeasureDriftInNewWindow(generator.GenerateRows(3000, MakeMissingValueTransform(50)),
                                      updated)
                  .verdict,
              DriftVerdict::kStable);
    ExpectDriftInFeatures({0}, generator.GenerateRows(3000, MakeConstantTransform(0)), updated);
  }
}

TEST(DriftTest, DetectsShiftWithoutStoredFractions) {
  RowGenerator generator(3, 1);
  Model model = TrainModelOrDie(generator.GenerateRows(1000, MakeMissingValueTransform(40)));
  FeatureStatistics& statistics = model.scoring.feature_statistics;
  statistics.missing_fractions = statistics.low_fractions = statistics.high_fractions = {};
  IncrementalLearner learner = IncrementalLearner::Create(model).value();
  ASSERT_TRUE(
      learner.AddRows(generator.GenerateRows(200, MakeMissingValueTransform(40)).ToRowBatch())
          .ok());
  model = learner.TakeSnapshot();
  EXPECT_TRUE(ValidateModel(model).ok());
  EXPECT_EQ(
      MeasureDriftInNewWindow(generator.GenerateRows(3000, MakeMissingValueTransform(40)), model)
          .verdict,
      DriftVerdict::kStable);
  ExpectDriftInFeatures({0}, generator.GenerateRows(3000, MakeShiftTransform(1)), model);
}

TEST(DriftTest, DetectsShiftDespiteSentinelsInTrainingOrRecalibration) {
  for (const auto& [sentinel, count] :
       {std::pair(9999.0, 1), {-9999.0, 45}, {200.0, 1}, {1e8, 1}}) {
    Table rows = RowGenerator(4, 1).GenerateRows(3000);
    const Model clean = TrainModelOrDie(rows);
    rows.Append(RowGenerator(4, 2).GenerateRows(count, MakeConstantTransform(sentinel)));
    ExpectUnitShiftDetected(TrainModelOrDie(rows));
    ExpectUnitShiftDetected(RecalibrateOnTable(clean, rows));
  }
}

TEST(DriftTest, DetectsShiftDespiteLearnedOutlier) {
  RowGenerator generator(4, 1);
  IncrementalLearner learner =
      IncrementalLearner::Create(TrainModelOrDie(generator.GenerateRows(3000))).value();
  const Table rows =
      generator.GenerateRows(1, MakeConstantTransform(1e9)).Append(generator.GenerateRows(500));
  ASSERT_TRUE(learner.AddRows(rows.ToRowBatch(), /*accept_flagged=*/true).ok());
  ExpectUnitShiftDetected(learner.TakeSnapshot());
}

TEST(DriftTest, StableForUnchangedMixedRows) {
  const DriftReport drift = MeasureDriftInNewWindow(GenerateRequestTable(2, 3000),
                                                    TrainModelOrDie(GenerateRequestTable(1, 3000)));
  EXPECT_EQ(drift.verdict, DriftVerdict::kStable) << drift.summary;
  EXPECT_TRUE(drift.features.empty());
}

TEST(DriftTest, ReportsChangedCategoryOutsideSummary) {
  const Model model = TrainModelOrDie(GenerateRequestTable(1, 3000));
  for (const auto& [country, expected_category, training_fraction] :
       {std::tuple("US", "US", 0.1), {"KP", "(other)", 0.0}}) {
    std::vector<LoggedRequest> requests = GenerateRequests(2, 3000);
    for (std::size_t row = 0; row < requests.size(); row += 2) requests[row].country = country;
    const Table rows = MakeRequestTable(requests);
    ExpectDriftInFeatures({kCountryColumn}, rows, model);
    const DriftReport drift = MeasureDriftInNewWindow(rows, model);
    EXPECT_THAT(drift.summary, Not(HasSubstr(country)));
    const FeatureShift& shift = drift.features.at(0);
    EXPECT_EQ(shift.category, expected_category);
    EXPECT_NEAR(shift.training_mean, training_fraction, 0.02);
    EXPECT_NEAR(shift.live_mean, (1 + training_fraction) / 2, 0.02);
  }
}

TEST(DriftTest, ReportsEntirelyMissingCategoricalFeature) {
  std::vector<LoggedRequest> requests = GenerateRequests(2, 3000);
  for (LoggedRequest& request : requests) request.method = "";
  ExpectDriftInFeatures({kMethodColumn}, MakeRequestTable(requests),
                        TrainModelOrDie(GenerateRequestTable(1, 3000)));
}

TEST(DriftTest, ReportsLogTransformedFeatureInOriginalUnits) {
  std::vector<LoggedRequest> requests = GenerateRequests(2, 3000);
  for (LoggedRequest& request : requests) request.latency *= 10;
  const DriftReport drift = MeasureDriftInNewWindow(MakeRequestTable(requests),
                                                    TrainModelOrDie(GenerateRequestTable(1, 3000)));
  const FeatureShift& shift = drift.features.at(0);
  EXPECT_EQ(shift.feature, kLatencyColumn);
  EXPECT_NEAR(shift.training_mean, 50, 10);
  EXPECT_NEAR(shift.live_mean, 500, 50);
}

}  // namespace
}  // namespace som
