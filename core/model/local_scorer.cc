#include "core/model/local_scorer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "core/model/range_check.h"
#include "core/simd/vector_ops.h"

namespace som {
namespace {

// Added for a violated implication. It exceeds the total score of a typical row.
constexpr double kViolationScore = 6;
// Coordinate descent is exact for one missing value, and sufficiently accurate for several after
// this number of passes.
constexpr int kMarginalizationPassCount = 2;

float ComputeDotProduct(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

// Returns the smallest squared norm of `residual` x `whitening` over all values of the dimensions
// that are missing from `row`, which is the Mahalanobis norm of the others.
double ComputeMarginalSquares(std::span<const float> row, std::span<const float> residual,
                              std::span<const float> whitening) {
  const std::size_t width = residual.size();
  const auto get_direction = [&](std::size_t i) { return whitening.subspan(i * width, width); };
  std::array<float, kMaxWhitenedWidth> buffer{};
  const std::span<float> whitened = std::span(buffer).first(width);
  for (std::size_t i = 0; i < width; ++i)
    AddScaledVector(residual[i], get_direction(i), whitened.data());
  for (int pass = 0; pass < kMarginalizationPassCount; ++pass) {
    for (std::size_t i = 0; i < width; ++i) {
      if (!std::isnan(row[i])) continue;
      const std::span<const float> direction = get_direction(i);
      const float step =
          ComputeDotProduct(whitened, direction) / ComputeDotProduct(direction, direction);
      AddScaledVector(-step, direction, whitened.data());
    }
  }
  return ComputeDotProduct(whitened, whitened);
}

}  // namespace

LocalScorer::Norms LocalScorer::ComputeNorms(const MatchedRow& row) const {
  const auto [head, tail, whitened] = MeasureResidual(
      row.values, row.cell, inverse_stddevs[row.bmu], whitening.width(), GetWhitening(row.bmu));
  if (std::isnan(head + tail)) return ComputeNormsWithMissingValues(row);
  return {.diagonal = std::sqrt(head + tail), .regional = std::sqrt(whitened + tail)};
}

const Implication* LocalScorer::FindViolation(std::span<const float> row) const {
  for (const Implication& implication : implications) {
    if (row[implication.premise] > 0 && row[implication.conclusion] == 0) return &implication;
  }
  return nullptr;
}

double LocalScorer::ComputeScore(const MatchedRow& row) const {
  const auto [diagonal, regional] = ComputeNorms(row);
  const double score = diagonal_weight * diagonal + regional_weight * regional +
                       isolation_weight * penalties[row.bmu] +
                       (FindViolation(row.values) != nullptr ? kViolationScore : 0);
  // The squares of a row with very large values overflow.
  return std::isfinite(score) ? score
                              : std::max<double>(row.distance, std::numeric_limits<float>::max());
}

void LocalScorer::Permute(FeaturePermutation permutation) {
  PermuteFeatures(permutation, inverse_stddevs);
  const Matrix original = whitening;
  const std::size_t width = whitening.width();
  for (std::size_t i = 0; i < whitening.row_count(); ++i) {
    std::ranges::copy(original[i - i % width + permutation[i % width]], whitening[i].begin());
  }
}

absl::Status LocalScorer::Validate(std::size_t cell_count, std::size_t feature_count,
                                   std::size_t dimension_count) const {
  SOM_RETURN_IF_ERROR(ValidateValues("inverse standard deviations", inverse_stddevs.values(),
                                     cell_count * dimension_count, 0, kMaxStatistic));
  SOM_RETURN_IF_ERROR(ValidateValues("local weights",
                                     std::array{diagonal_weight, regional_weight, isolation_weight},
                                     3, 0, kMaxStatistic));
  const std::size_t region_count =
      feature_count <= kMaxWhitenedWidth ? whitening.row_count() / feature_count : 0;
  SOM_RETURN_IF_ERROR(ValidateValues("whitening coefficients", whitening.values(),
                                     region_count * feature_count * feature_count, -kMaxStatistic,
                                     kMaxStatistic));
  SOM_RETURN_IF_ERROR(ValidateValues("regions", regions, region_count > 0 ? cell_count : 0, 0,
                                     static_cast<double>(region_count) - 1));
  if (implications.size() > kMaxImplicationCount) {
    return InvalidArgumentErrorf("the model has {} implications, and the limit is {}",
                                 implications.size(), kMaxImplicationCount);
  }
  for (const auto [premise, conclusion] : implications) {
    SOM_RETURN_IF_ERROR(ValidateValues("implications", std::array{premise, conclusion}, 2,
                                       feature_count, static_cast<double>(dimension_count) - 1));
  }
  return ValidateCalibration(calibration);
}

std::span<const float> LocalScorer::GetWhitening(std::size_t bmu) const {
  const std::size_t size = whitening.width() * whitening.width();
  return size == 0 ? std::span<const float>()
                   : whitening.values().subspan(regions[bmu] * size, size);
}

LocalScorer::Norms LocalScorer::ComputeNormsWithMissingValues(const MatchedRow& row) const {
  std::vector<float> residual(std::from_range, row.values);
  FillMissingValues(row.metric, row.cell, residual);
  const std::size_t head_width = whitening.width();
  double head = 0;
  double tail = 0;
  for (std::size_t i = 0; i < residual.size(); ++i) {
    residual[i] -= row.cell[i];
    const double scaled = static_cast<double>(residual[i]) * inverse_stddevs[row.bmu][i];
    (i < head_width ? head : tail) += scaled * scaled;
  }
  const double whitened = ComputeMarginalSquares(row.values, std::span(residual).first(head_width),
                                                 GetWhitening(row.bmu));
  return {.diagonal = std::sqrt(head + tail), .regional = std::sqrt(whitened + tail)};
}

}  // namespace som
