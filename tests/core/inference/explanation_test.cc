#include "core/inference/explanation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <numbers>
#include <span>
#include <vector>

#include "core/inference/score.h"
#include "core/model/model.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(ExplanationTest, RanksPerturbedFeatureFirst) {
  for (const double correlation : {0.0, 0.8}) {
    const auto correlate_features = [&](std::size_t, std::span<double> row) {
      for (std::size_t i = 1; i < row.size(); ++i) {
        row[i] = correlation * row[i - 1] + std::sqrt(1 - correlation * correlation) * row[i];
      }
    };
    RowGenerator generator(10, 1);
    const Model model = TrainModelOrDie(generator.GenerateRows(5000, correlate_features));
    Table rows = generator.GenerateRows(SelectTestSize(1000, 100'000), correlate_features);
    for (std::size_t row = 0; row < rows.row_count(); ++row) {
      rows[row][row % 10] += row % 3 == 0 ? -8 : 8;
    }
    const Scores scores = ScoreTable(model, rows, {.explain = 1});
    double correct_count = 0;
    for (std::size_t row = 0; row < rows.row_count(); ++row) {
      correct_count += scores.explanations[row].features[0].feature == row % 10 ? 1 : 0;
    }
    EXPECT_GE(ReportMeasurement("top-1 accuracy", correct_count / rows.row_count()), 0.95);
  }
}

TEST(ExplanationTest, RanksPerturbedHeavyTailedFeatureFirst) {
  const auto to_lognormal = [](std::size_t, std::span<double> row) {
    for (double& value : row) value = std::exp(value);
  };
  const double stddev = std::sqrt(std::numbers::e * (std::numbers::e - 1));
  RowGenerator generator(6, 1);
  const Model model =
      TrainModelOrDie(generator.GenerateRows(2000, to_lognormal), {.scaling = Scaling::kZScore});
  Table rows = generator.GenerateRows(SelectTestSize(1000, 100'000), to_lognormal);
  for (std::size_t row = 0; row < rows.row_count(); ++row) rows[row][row % 6] += 8 * stddev;
  const Scores scores = ScoreTable(model, rows, {.explain = 1});
  double correct_count = 0;
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    const FeatureContribution& top_contribution = scores.explanations[row].features[0];
    correct_count += top_contribution.feature == row % 6 &&
                             top_contribution.observed - top_contribution.expected > 4 * stddev
                         ? 1
                         : 0;
  }
  EXPECT_GE(ReportMeasurement("top-1 accuracy", correct_count / rows.row_count()), 0.95);
}

TEST(ExplanationTest, RanksPerturbedLogTransformedFeatureFirst) {
  const auto to_lognormal = [](std::size_t, std::span<double> row) {
    for (double& value : row) value = std::exp(value);
  };
  RowGenerator generator(6, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(2000, to_lognormal));
  Table rows = generator.GenerateRows(SelectTestSize(1000, 100'000), to_lognormal);
  for (std::size_t row = 0; row < rows.row_count(); ++row) rows[row][row % 6] *= std::exp(8);
  const Scores scores = ScoreTable(model, rows, {.explain = 1});
  double correct_count = 0;
  for (std::size_t row = 0; row < rows.row_count(); ++row)
    correct_count += scores.explanations[row].features[0].feature == row % 6 ? 1 : 0;
  EXPECT_GE(ReportMeasurement("top-1 accuracy", correct_count / rows.row_count()), 0.95);
}

TEST(ExplanationTest, ReportsValuesInOriginalUnits) {
  for (const Metric metric : {Metric::kEuclidean, Metric::kCosine}) {
    const Model model =
        TrainModelOrDie(RowGenerator(8, 1).GenerateRows(1000,
                                                        [](std::size_t, std::span<double> row) {
                                                          for (double& value : row) {
                                                            value = 1000 + 10 * value;
                                                          }
                                                        }),
                        {.metric = metric});
    Table row = RepeatRow(std::vector<double>(8, 1000), 1);
    row[0][1] = 1200.125;
    const Explanation explanation = ScoreTable(model, row, {.explain = 3}).explanations[0];
    ASSERT_EQ(explanation.features.size(), 3U);
    EXPECT_EQ(explanation.features[0].feature, 1U);
    EXPECT_EQ(explanation.features[0].observed, 1200.125);
    EXPECT_NEAR(explanation.features[0].expected, 1025, 35);
    EXPECT_FALSE(explanation.is_isolated_cell);
  }
}

TEST(ExplanationTest, ReportsCellFeaturesForIsolatedCell) {
  const Scores scores = ScoreTable(
      TrainWithOutlierCluster(), {.width = 4, .values = {0, 0, 30, 0, 0, 0, 0, 0}}, {.explain = 1});
  ASSERT_TRUE(scores.explanations[0].is_isolated_cell);
  const FeatureContribution& contribution = scores.explanations[0].cell_features.at(0);
  EXPECT_EQ(contribution.feature, 2U);
  EXPECT_GT(contribution.observed, 20);
  EXPECT_NEAR(contribution.expected, 0, 0.2);
  EXPECT_FALSE(scores.explanations[1].is_isolated_cell);
}

TEST(ExplanationTest, ReportsObservedAndExpectedCategory) {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 1000);
  for (LoggedRequest& request : requests) request.country = "DE";
  const Model model = TrainModelOrDie(MakeRequestTable(requests));
  for (const ScoreMethod method : {ScoreMethod::kLocal, ScoreMethod::kCombined}) {
    const FeatureContribution contribution =
        ScoreTable(model, MakeRequestTable({{.country = "KP"}}), {.method = method, .explain = 1})
            .explanations[0]
            .features.at(0);
    EXPECT_EQ(contribution.feature, kCountryColumn);
    EXPECT_EQ(contribution.observed_category, "KP");
    EXPECT_EQ(contribution.expected_category, "DE");
    EXPECT_THAT(contribution.observed, IsNan());
    EXPECT_GT(contribution.fraction, 0.9);
  }
}

TEST(ExplanationTest, ReportsImpliedCategoryAsExpected) {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 1000);
  for (LoggedRequest& request : requests) {
    if (request.country == "FR") request.method = "POST";
  }
  const Scores scores =
      ScoreTable(TrainModelOrDie(MakeRequestTable(requests)),
                 MakeRequestTable({{.country = "FR", .method = "GET"}}), {.explain = 1});
  EXPECT_TRUE(scores.is_anomaly[0]);
  const FeatureContribution& contribution = scores.explanations[0].features.at(0);
  EXPECT_EQ(contribution.observed_category, "GET");
  EXPECT_EQ(contribution.expected_category, "POST");
}

TEST(ExplanationTest, ReportsLogTransformedFeatureInOriginalUnitsAndOmitsMatchingCategories) {
  const Scores scores = ScoreTable(TrainModelOrDie(GenerateRequestTable(1, 1000)),
                                   MakeRequestTable({{.latency = 1e5}}), {.explain = 4});
  const FeatureContribution& contribution = scores.explanations[0].features.at(0);
  EXPECT_EQ(contribution.feature, kLatencyColumn);
  EXPECT_EQ(contribution.observed, 1e5);
  EXPECT_NEAR(contribution.expected, 500, 480);
  for (const FeatureContribution& other : scores.explanations[0].features) {
    EXPECT_TRUE(!other.observed_category || other.observed_category != other.expected_category);
  }
}

TEST(ExplanationTest, RanksSentinelFirstAlthoughItHasItsOwnCells) {
  const Model model = TrainModelOrDie(
      RowGenerator(4, 1).GenerateRows(5000, [](std::size_t row_index, std::span<double> row) {
        if (row_index % 100 == 0) row[2] = 9999;
      }));
  const Scores scores = ScoreTable(model, RepeatRow({0.5, -0.5, 9999, 0}, 1), {.explain = 1});
  EXPECT_EQ(scores.explanations[0].features.at(0).feature, 2);
}

TEST(ExplanationTest, ReportsSentinelAsObservedValue) {
  const Model model = TrainModelOrDie(
      RowGenerator(4, 1).GenerateRows(5000, [](std::size_t row_index, std::span<double> row) {
        if (row_index % 500 == 0) row[0] = 9999;
      }));
  const Explanation explanation =
      ScoreTable(model, RepeatRow({9999, 0, 0, 0}, 1), {.explain = 1}).explanations[0];
  ASSERT_TRUE(explanation.is_isolated_cell);
  EXPECT_EQ(explanation.cell_features.at(0).feature, 0U);
  EXPECT_EQ(explanation.cell_features.at(0).observed, 9999);
}

}  // namespace
}  // namespace som
