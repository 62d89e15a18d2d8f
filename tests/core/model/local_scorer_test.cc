#include "core/model/local_scorer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <format>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "core/base/matrix.h"
#include "core/features/feature_permutation.h"
#include "core/model/model.h"
#include "core/simd/vector_ops.h"
#include "tests/core/search/search_test_util.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// A scorer with random parameters for 3 cells in 2 regions, and 4 rows to score.
struct RandomLocalScorerCase {
  RandomLocalScorerCase(std::size_t feature_count, std::size_t dimension_count)
      : cells(ToMatrix(MakeRandomTable(1, 3, dimension_count))),
        rows(ToMatrix(MakeRandomTable(2, 4, dimension_count))),
        scorer{.inverse_stddevs = ToMatrix(MakeRandomTable(3, 3, dimension_count)),
               .penalties = {0.5, 1, 2},
               .diagonal_weight = 0.25,
               .regional_weight = 0.5,
               .isolation_weight = 3} {
    for (float& value : scorer.inverse_stddevs.values()) value = std::abs(value);
    if (feature_count > kMaxWhitenedWidth) return;
    scorer.whitening = ToMatrix(MakeRandomTable(4, 2 * feature_count, feature_count));
    scorer.regions = {0, 1, 1};
  }

  MatchedRow MatchRow(std::size_t row, std::size_t bmu) const {
    return {.values = rows[row], .cell = cells[bmu], .bmu = bmu};
  }

  Matrix cells;
  Matrix rows;
  LocalScorer scorer;
};

// The formula of stored_scoring.proto in double precision. A missing value takes the value that
// minimizes each norm, which this computes exactly if at most one whitened dimension is missing.
LocalScorer::Norms ComputeReferenceNorms(const LocalScorer& scorer, const MatchedRow& row) {
  const std::size_t feature_count = scorer.whitening.width();
  std::vector<double> whitened(feature_count);
  std::vector<double> free_direction;
  double diagonal_squares = 0;
  double regional_squares = 0;
  for (std::size_t i = 0; i < row.values.size(); ++i) {
    const bool is_missing = std::isnan(row.values[i]);
    const double residual = is_missing ? 0 : static_cast<double>(row.values[i]) - row.cell[i];
    const double square = std::pow(residual * scorer.inverse_stddevs[row.bmu][i], 2);
    diagonal_squares += square;
    if (i >= feature_count) {
      regional_squares += square;
      continue;
    }
    const std::span<const float> direction =
        scorer.whitening[scorer.regions[row.bmu] * feature_count + i];
    for (std::size_t j = 0; j < feature_count; ++j) whitened[j] += residual * direction[j];
    if (is_missing) free_direction.assign_range(direction);
  }
  const auto dot = [](const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  regional_squares += dot(whitened, whitened);
  if (!free_direction.empty()) {
    regional_squares -=
        std::pow(dot(free_direction, whitened), 2) / dot(free_direction, free_direction);
  }
  return {.diagonal = std::sqrt(diagonal_squares), .regional = std::sqrt(regional_squares)};
}

class LocalScorerSimdTest : public SimdTargetTest {};

INSTANTIATE_TEST_SUITE_P(, LocalScorerSimdTest,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(LocalScorerSimdTest, MatchesReferenceForBoundarySizesAndMissingValues) {
  for (const std::size_t feature_count :
       {1, 2, 3, 4, 5, 8, 9, 13, 16, 17, 25, 32, 33, 48, 49, 64, 65, 113, 128, 129, 300}) {
    for (const std::size_t indicator_count : {0, 1, 17, 260}) {
      RandomLocalScorerCase test_case(feature_count, feature_count + indicator_count);
      // Row 0 is complete, but a vector load past its end reads a NaN.
      test_case.rows[1].front() = test_case.rows[2].back() = kNaN;
      for (std::size_t i = 0; i < 12; ++i) {
        SCOPED_TRACE(
            std::format("{} features, {} indicators, pair {}", feature_count, indicator_count, i));
        const MatchedRow row = test_case.MatchRow(i / 3, i % 3);
        const LocalScorer& scorer = test_case.scorer;
        const auto [diagonal, regional] = ComputeReferenceNorms(scorer, row);
        const LocalScorer::Norms norms = scorer.ComputeNorms(row);
        ASSERT_NEAR(norms.diagonal, diagonal, 1e-5 * (1 + diagonal));
        ASSERT_NEAR(norms.regional, regional, 1e-5 * (1 + regional));
        const double score = 0.25 * diagonal + 0.5 * regional + 3 * scorer.penalties[row.bmu];
        ASSERT_NEAR(scorer.ComputeScore(row), score, 1e-5 * score);
      }
    }
  }
}

TEST(LocalScorerTest, PermutingScorerAndRowsPreservesScores) {
  for (const std::size_t feature_count : {1, 7, 130}) {
    const RandomLocalScorerCase original(feature_count, feature_count + 3);
    std::vector<std::size_t> features(feature_count);
    std::ranges::iota(features, 0);
    std::ranges::shuffle(features, std::mt19937_64(1));
    const std::vector<std::size_t> dimensions = ExtendToDimensions(features, feature_count + 3);
    RandomLocalScorerCase permuted = original;
    PermuteFeatures(dimensions, permuted.cells);
    PermuteFeatures(dimensions, permuted.rows);
    permuted.scorer.Permute(dimensions);
    for (std::size_t bmu = 0; bmu < 3; ++bmu) {
      const double expected = original.scorer.ComputeScore(original.MatchRow(0, bmu));
      EXPECT_NEAR(permuted.scorer.ComputeScore(permuted.MatchRow(0, bmu)), expected,
                  1e-5 * expected);
    }
  }
}

TEST(LocalScorerTest, ViolatedImplicationRaisesScore) {
  RandomLocalScorerCase test_case(1, 3);
  test_case.rows = ToMatrix({.width = 3, .values = {0, 1, 0, 0, 1, 1, 0, 0, 0, 0, 1, kNaN}});
  LocalScorer with_implication = test_case.scorer;
  with_implication.implications = {{.premise = 1, .conclusion = 2}};
  std::vector<double> increases(4);
  for (std::size_t i = 0; i < increases.size(); ++i) {
    const MatchedRow row = test_case.MatchRow(i, 0);
    increases[i] = with_implication.ComputeScore(row) - test_case.scorer.ComputeScore(row);
  }
  EXPECT_THAT(increases, ElementsAreNear({6, 0, 0, 0}));
}

TEST(LocalScorerTest, FlagsBrokenCorrelationThatCombinedScoreMisses) {
  const auto copy_with_noise = [](std::size_t, std::span<double> row) {
    row[1] = row[0] + 0.05 * row[1];
  };
  RowGenerator generator(8, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(3000, copy_with_noise));
  const Table rows = generator.GenerateRows(
      1000, [](std::size_t, std::span<double> row) { row[1] = row[0] + 2.5; });
  EXPECT_GT(ReportMeasurement("local", ComputeFlaggedFraction(model, rows)), 0.9);
  EXPECT_LT(ReportMeasurement("combined", ComputeFlaggedFraction(
                                              model, rows, {.method = ScoreMethod::kCombined})),
            0.5);
}

}  // namespace
}  // namespace som
