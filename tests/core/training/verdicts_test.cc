#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <random>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "core/inference/score.h"
#include "core/model/model.h"
#include "core/monitoring/drift.h"
#include "core/monitoring/drift_window.h"
#include "tests/core/monitoring/drift_test_util.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// These tests use the default settings, with a nominal false-alarm rate of 1% unless stated.

constexpr double kMinRecall = 0.95;
constexpr double kMaxFalseAlarmRate = 0.02;

// Sets one of the first `column_count` values of each row, round-robin, to +/- `magnitude`.
Table InsertOutliers(Table rows, std::size_t column_count, double magnitude) {
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    rows[row][row % column_count] = row / column_count % 2 == 0 ? magnitude : -magnitude;
  }
  return rows;
}

// Checks the recall on `outliers`, and that it is not due to flagging `normal_rows` too.
void ExpectOnlyOutliersFlagged(std::string_view name, const Model& model, const Table& outliers,
                               const Table& normal_rows) {
  EXPECT_GE(
      ReportMeasurement(std::format("{}, recall", name), ComputeFlaggedFraction(model, outliers)),
      kMinRecall);
  EXPECT_LE(
      ReportMeasurement(std::format("{}, rate", name), ComputeFlaggedFraction(model, normal_rows)),
      kMaxFalseAlarmRate);
}

void ExpectDriftFirstInFeature(std::size_t feature, const Model& model, const Table& rows) {
  DriftWindow window;
  const DriftReport drift = ScoreAndMeasureDrift(rows, model, window);
  EXPECT_EQ(drift.verdict, DriftVerdict::kDrifted);
  ASSERT_FALSE(drift.features.empty());
  EXPECT_EQ(drift.features[0].feature, feature);
}

// Returns the fraction of `rows` that are flagged with one of `features` first in the explanation.
double ComputeExplainedRecall(const Model& model, const Table& rows,
                              const std::vector<std::size_t>& features) {
  const Scores scores = ScoreTable(model, rows, {.explain = 1});
  double count = 0;
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    const std::vector<FeatureContribution>& contributions = scores.explanations[row].features;
    count += scores.is_anomaly[row] != 0 && !contributions.empty() &&
                     std::ranges::contains(features, contributions[0].feature)
                 ? 1
                 : 0;
  }
  return count / rows.row_count();
}

// Returns the mean false-alarm rate of models trained on `make_training_rows(generator)`.
double MeasureMeanFalseAlarmRate(std::size_t width, std::size_t seed_count,
                                 const auto& make_training_rows) {
  double rate = 0;
  for (std::size_t seed = 0; seed < seed_count; ++seed) {
    RowGenerator generator(width, seed);
    const Model model = TrainModelOrDie(make_training_rows(generator));
    rate += ComputeFlaggedFraction(model, generator.GenerateRows(1000)) / seed_count;
  }
  return rate;
}

// Returns rows of 10 correlated or independent features, with `missing_fraction` of all values
// missing.
Table GenerateIncompleteRows(std::uint64_t seed, std::size_t row_count, bool is_correlated,
                             double missing_fraction) {
  Random random(seed);
  return RowGenerator(10, seed).GenerateRows(row_count, [&](std::size_t, std::span<double> row) {
    for (std::size_t i = 1; i < row.size() && is_correlated; ++i)
      row[i] = 0.8 * row[i - 1] + 0.6 * row[i];
    for (double& value : row) value = random.NextDouble() < missing_fraction ? kNaN : value;
  });
}

// Appends a text column to `table`, with `get_text(row)` in each row.
Table AppendGeneratedText(const Table& table, const std::string& name, const auto& get_text) {
  std::vector<std::string> values(table.row_count());
  for (std::size_t row = 0; row < values.size(); ++row) values[row] = get_text(row);
  return AppendTextColumn(table, name, std::move(values));
}

TEST(VerdictsTest, FlagsExplainsAndReportsChangeInAlwaysZeroColumn) {
  constexpr std::size_t kErrorRateColumn = 3;
  const Table table = LoadTestTable("constant_zero.csv");
  const Model model = TrainModelOrDie(table);
  const auto make_live_rows = [&](double error_rate) {
    Table rows{.width = table.width};
    for (int i = 0; i < 10; ++i) rows.Append(table);
    for (std::size_t row = 0; row < rows.row_count(); ++row)
      rows[row][kErrorRateColumn] = error_rate;
    return rows;
  };
  EXPECT_EQ(
      ComputeExplainedRecall(model, LoadTestTable("constant_zero_new.csv"), {kErrorRateColumn}), 1);
  for (const double error_rate : {0.001, 0.5, 1.0}) {
    EXPECT_EQ(
        ComputeExplainedRecall(model, RepeatRow({50, 200, 0.4, error_rate}, 1), {kErrorRateColumn}),
        1)
        << error_rate;
    const Table rows = make_live_rows(error_rate);
    EXPECT_EQ(ReportMeasurement(std::format("error rate {}, explained recall", error_rate),
                                ComputeExplainedRecall(model, rows, {kErrorRateColumn})),
              1);
    ExpectDriftFirstInFeature(kErrorRateColumn, model, rows);
  }

  EXPECT_FALSE(IsFlagged(model, {50, 200, 0.4, 1e-9}));
  DriftWindow window;
  const DriftReport drift = ScoreAndMeasureDrift(make_live_rows(1e-9), model, window);
  EXPECT_EQ(drift.verdict, DriftVerdict::kStable) << drift.summary;
  EXPECT_LE(ReportMeasurement("rounding noise, rate", drift.alarm_rate), kMaxFalseAlarmRate);
}

TEST(VerdictsTest, RareFlagDoesNotMaskOutliers) {
  for (const std::size_t row_count : {2000, 10'000}) {
    Random random(1);
    const auto set_flag = [&](std::size_t, std::span<double> row) {
      row[5] = random.NextDouble() < 0.025 ? 1 : 0;
    };
    RowGenerator generator(6, 1);
    const Model model = TrainModelOrDie(generator.GenerateRows(row_count, set_flag));
    const Table rows = generator.GenerateRows(3000, set_flag);
    ExpectOnlyOutliersFlagged(std::format("{} rows", row_count), model, InsertOutliers(rows, 5, 6),
                              rows);
  }
}

TEST(VerdictsTest, OneHotColumnsDoNotMaskOutliers) {
  for (const bool is_uniform : {true, false}) {
    std::vector<double> frequencies(12, 1);
    for (std::size_t i = 0; i < frequencies.size() && !is_uniform; ++i) frequencies[i] /= i + 1;
    std::mt19937_64 engine(1);
    std::discrete_distribution<std::size_t> category(frequencies.begin(), frequencies.end());
    const auto set_one_hot = [&](std::size_t, std::span<double> row) {
      std::ranges::fill(row.subspan(5), 0);
      row[5 + category(engine)] = 1;
    };
    RowGenerator generator(5 + 12, 1);
    const Model model = TrainModelOrDie(generator.GenerateRows(5000, set_one_hot));
    const Table rows = generator.GenerateRows(3000, set_one_hot);
    ExpectOnlyOutliersFlagged(is_uniform ? "uniform" : "Zipf", model, InsertOutliers(rows, 5, 8),
                              rows);
  }
}

TEST(VerdictsTest, SentinelDoesNotMaskOutliersOrDrift) {
  for (const std::size_t period : {1000, 100, 33, 10}) {
    const auto set_sentinel = [&](std::size_t row_index, std::span<double> row) {
      if (row_index % period == 0) row[0] = 9999;
    };
    RowGenerator generator(5, 1);
    const Model model = TrainModelOrDie(generator.GenerateRows(5000, set_sentinel));
    const Table rows = generator.GenerateRows(3000, set_sentinel);
    ExpectOnlyOutliersFlagged(std::format("9999 in 1 of {} rows", period), model,
                              InsertOutliers(rows, 1, 10), rows);
    ExpectDriftFirstInFeature(0, model, generator.GenerateRows(3000, MakeShiftTransform(10)));
  }
}

TEST(VerdictsTest, HeldReadingsDoNotRaiseFalseAlarmRate) {
  for (const std::size_t width : {3, 10}) {
    for (const std::size_t hold_row_count : {2, 5, 20, 60}) {
      const double rate =
          MeasureMeanFalseAlarmRate(width, SelectTestSize(8, 40), [&](RowGenerator& generator) {
            Table rows{.width = width};
            while (rows.row_count() < 5000)
              rows.Append(RepeatRow(generator.GenerateRows(1).values, hold_row_count));
            return rows;
          });
      EXPECT_LE(
          ReportMeasurement(std::format("width {}, held for {} rows", width, hold_row_count), rate),
          kMaxFalseAlarmRate);
    }
  }
}

TEST(VerdictsTest, ResampledRowsDoNotRaiseFalseAlarmRate) {
  for (const std::size_t width : {3, 10}) {
    Random random(1);
    const double rate =
        MeasureMeanFalseAlarmRate(width, SelectTestSize(8, 40), [&](RowGenerator& generator) {
          const Table source = generator.GenerateRows(200);
          Table rows{.width = width};
          while (rows.row_count() < 5000) rows.values.append_range(source[random.NextIndex(200)]);
          return rows;
        });
    EXPECT_LE(ReportMeasurement(std::format("width {}", width), rate), kMaxFalseAlarmRate);
  }
}

TEST(VerdictsTest, ChangeInMissingFractionDoesNotRaiseFalseAlarmRate) {
  constexpr std::size_t kSeedCount = 3;
  for (const Metric metric : {Metric::kEuclidean, Metric::kCosine}) {
    for (const bool is_correlated : {false, true}) {
      for (const auto& [training_fraction, live_fraction] : {std::pair(0.4, 0.0), {0.0, 0.4}}) {
        double rate = 0;
        for (std::size_t seed = 0; seed < kSeedCount; ++seed) {
          const Model model =
              TrainModelOrDie(GenerateIncompleteRows(seed, 3000, is_correlated, training_fraction),
                              {.metric = metric});
          rate +=
              ComputeFlaggedFraction(
                  model, GenerateIncompleteRows(100 + seed, 3000, is_correlated, live_fraction)) /
              kSeedCount;
        }
        EXPECT_LE(ReportMeasurement(std::format("metric {}, correlated {}, missing {} then {}",
                                                std::to_underlying(metric), is_correlated,
                                                training_fraction, live_fraction),
                                    rate),
                  kMaxFalseAlarmRate);
      }
    }
  }
}

TEST(VerdictsTest, ExplanationOmitsMissingFeatures) {
  for (const Metric metric : {Metric::kEuclidean, Metric::kCosine}) {
    const Model model =
        TrainModelOrDie(GenerateIncompleteRows(1, 3000, true, 0), {.metric = metric});
    const Table rows = GenerateIncompleteRows(2, 2000, true, 0.4);
    const Scores scores = ScoreTable(model, rows, {.explain = 10});
    for (std::size_t row = 0; row < rows.row_count(); ++row) {
      std::vector<FeatureContribution> contributions = scores.explanations[row].features;
      contributions.append_range(scores.explanations[row].cell_features);
      for (const FeatureContribution& contribution : contributions) {
        ASSERT_THAT(rows[row][contribution.feature], Not(IsNan())) << row;
      }
    }
  }
}

TEST(VerdictsTest, TinyTableHasLowMeanFalseAlarmRate) {
  for (const std::size_t width : {1, 3, 10}) {
    for (const std::size_t row_count : {2, 3, 5, 8, 12, 20}) {
      const double rate = MeasureMeanFalseAlarmRate(
          width, SelectTestSize(200, 500),
          [&](RowGenerator& generator) { return generator.GenerateRows(row_count); });
      EXPECT_LE(ReportMeasurement(std::format("width {}, {} rows", width, row_count), rate), 0.03);
    }
  }
}

TEST(VerdictsTest, TinyTableWarningNamesRowCount) {
  for (std::size_t row_count = 2; row_count <= 20; ++row_count) {
    EXPECT_THAT(TrainModelOrDie(RowGenerator(3, 1).GenerateRows(row_count)).training.warnings,
                Contains(HasSubstr(std::format("{} rows", row_count))));
  }
}

TEST(VerdictsTest, WideTableMatchesFalseAlarmRate) {
  RowGenerator generator(1000, 1);
  const Model model =
      TrainModelOrDie(generator.GenerateRows(1000), {.scoring = {.false_alarm_rate = 0.05}});
  const double rate =
      ReportMeasurement("rate", ComputeFlaggedFraction(model, generator.GenerateRows(2000)));
  EXPECT_GE(rate, 0.025);
  EXPECT_LE(rate, 0.1);
}

TEST(VerdictsTest, ContaminationWarningEstimatesSpikeCount) {
  constexpr double kSpikeCount = 40;
  const double count = ReportMeasurement(
      "estimated spike count",
      ParseNumberInWarnings(TrainModelOrDie(LoadTestTable("contamination_advice.csv")),
                            "the rest: about "));
  EXPECT_GE(count, kSpikeCount / 2);
  EXPECT_LE(count, kSpikeCount * 2);
}

TEST(VerdictsTest, CleanCountsCauseNoWarning) {
  EXPECT_THAT(TrainModelOrDie(LoadTestTable("clean_counts.csv")).training.warnings, IsEmpty());
}

TEST(VerdictsTest, FlagsFarGroupOfDeclaredContamination) {
  const Table table = LoadTestTable("two_levels.csv");
  const Model model = TrainModelOrDie(table, {.scoring = {.contamination = 0.2}});
  std::vector<std::uint8_t> expected(table.row_count());
  std::ranges::transform(table.values, expected.begin(), [](double level) { return level < 0; });
  ASSERT_EQ(std::ranges::count(expected, 1), 10);
  ReportMeasurement("flagged fraction", ComputeFlaggedFraction(model, table));
  EXPECT_EQ(ScoreTable(model, table).is_anomaly, expected);
}

TEST(VerdictsTest, FlagsAndExplainsNewValueInColumnOfTwoCategories) {
  for (const std::size_t row_count : {300, 5000}) {
    RowGenerator generator(5, 1);
    const auto get_method = [](std::size_t row) { return row % 3 == 0 ? "POST" : "GET"; };
    const Model model = TrainModelOrDie(
        AppendGeneratedText(generator.GenerateRows(row_count), "method", get_method));
    const Table rows = AppendGeneratedText(generator.GenerateRows(1000), "method",
                                           [](std::size_t) { return "PUT"; });
    EXPECT_EQ(ReportMeasurement(std::format("{} rows, explained recall", row_count),
                                ComputeExplainedRecall(model, rows, {5})),
              1);
  }
}

TEST(VerdictsTest, FlagsAndExplainsNewPairInPerfectlyCorrelatedColumns) {
  for (const std::size_t category_count : {2, 10}) {
    RowGenerator generator(5, 1);
    const auto generate_rows = [&](std::size_t row_count, std::size_t currency_offset) {
      const Table rows = AppendGeneratedText(
          generator.GenerateRows(row_count), "country",
          [&](std::size_t row) { return std::format("country {}", row % category_count); });
      return AppendGeneratedText(rows, "currency", [&](std::size_t row) {
        return std::format("currency {}", (row + currency_offset) % category_count);
      });
    };
    const Model model = TrainModelOrDie(generate_rows(3000, 0));
    EXPECT_EQ(ReportMeasurement(std::format("{} categories, explained recall", category_count),
                                ComputeExplainedRecall(model, generate_rows(1000, 1), {5, 6})),
              1);
    EXPECT_LE(ReportMeasurement("rate", ComputeFlaggedFraction(model, generate_rows(3000, 0))),
              kMaxFalseAlarmRate);
  }
}

TEST(VerdictsTest, DoesNotFlagNewValueInColumnWithManyNewValues) {
  RowGenerator generator(5, 1);
  // One row in five has a value that occurs only once.
  const Model model = TrainModelOrDie(AppendGeneratedText(
      generator.GenerateRows(5000), "agent",
      [](std::size_t row) { return std::format("agent {}", row % 5 == 0 ? 100 + row : row % 7); }));
  const auto get_new_agent = [](std::size_t row) { return std::format("new agent {}", row); };
  EXPECT_EQ(ComputeFlaggedFraction(
                model, AppendGeneratedText(RepeatRow({0, 0, 0, 0, 0}, 1), "agent", get_new_agent)),
            0);
  // If all false alarms of 1% occurred in that 20% of the rows, their rate would be 5%.
  EXPECT_LE(ReportMeasurement("rate", ComputeFlaggedFraction(
                                          model, AppendGeneratedText(generator.GenerateRows(3000),
                                                                     "agent", get_new_agent))),
            0.05);
}

}  // namespace
}  // namespace som
