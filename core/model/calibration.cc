#include "core/model/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

namespace som {
namespace {

// The tail is fitted to the top kTailFitFraction of the rows, or to kMinTailFitRows if that is
// more, but to at most half of the rows.
constexpr double kTailFitFraction = 0.03;
constexpr double kMinTailFitRows = 25;
// The tail replaces the empirical p-value where fewer than this many rows score as high.
constexpr double kMinEmpiricalRows = 6;
// Prior strength, in exponentially distributed pseudo-rows, that shrinks the fitted shape toward 0.
constexpr double kPriorRows = 20;

// At most max(kMaxOutlierFraction * row count, kMinOutlierLimit) rows are treated as outliers. A
// larger group is part of the distribution.
constexpr double kMaxOutlierFraction = 0.005;
constexpr double kMinOutlierLimit = 3;
// The probability that a power-law tail has a row misclassified as an outlier.
constexpr double kFalseOutlierProbability = 0.02;
// A larger group of extreme rows, up to kMaxExtremeFraction, is still reported if a power law
// predicts them to be kExtremeRarityFactor times rarer.
constexpr double kExtremeRarityFactor = 100;

// The row count at which the tail's uncertainty equals the magnitude of the scores.
constexpr double kMinCalibrationRows = 4;

// With zero variance, a score must exceed the others by this much to count as higher.
constexpr double kScoreTolerance = 1e-6;

double ComputeEmpiricalPValue(const QuantileSketch& sketch, std::size_t point_count) {
  return (1 +
          sketch.effective_row_count * (sketch.GetTopWeight(point_count) / sketch.total_weight())) /
         (sketch.effective_row_count + 1);
}

// Fits a power law through two quantiles below the top `top_fraction`, and counts the points above
// the score at which it is `rarity_factor` times rarer. No gap in the scores is required, so
// scattered outliers cannot mask each other.
std::size_t CountPointsAbovePowerLaw(const QuantileSketch& sketch, double top_fraction,
                                     double rarity_factor) {
  const double high_fraction = top_fraction + 0.5 / sketch.effective_row_count;
  const double low_fraction = std::min(10 * high_fraction, 0.6);
  if (low_fraction < 2 * high_fraction) return 0;  // Too few rows for an estimate.
  const double high_score = sketch.scores[sketch.FindPointAtFraction(high_fraction)];
  const double low_score = sketch.scores[sketch.FindPointAtFraction(low_fraction)];
  const double exponent =
      low_score > 0 ? std::log(high_score / low_score) / std::log(low_fraction / high_fraction) : 1;
  const double growth = std::max(std::pow(rarity_factor, std::min(exponent, 1.0)), 1.5);
  const double cutoff = high_score > 0 ? high_score * growth : kScoreTolerance;
  return std::ranges::lower_bound(sketch.scores, cutoff, std::greater()) - sketch.scores.begin();
}

double GetMaxOutlierRows(const QuantileSketch& sketch) {
  return std::max(kMaxOutlierFraction * sketch.effective_row_count, kMinOutlierLimit);
}

std::size_t CountOutlierPoints(const QuantileSketch& sketch) {
  const double row_count = GetMaxOutlierRows(sketch);
  return CountPointsAbovePowerLaw(sketch, row_count / sketch.effective_row_count,
                                  row_count / kFalseOutlierProbability);
}

struct ParetoFit {
  double scale = 0;
  double shape = 0;
};

// Fits the excesses of points [first_point, base_point) over `base_point` by probability-weighted
// moments (Hosking and Wallis, 1987).
ParetoFit FitPareto(const QuantileSketch& sketch, std::size_t first_point, std::size_t base_point) {
  const double skipped_weight = sketch.GetTopWeight(first_point);
  const double weight = sketch.GetTopWeight(base_point) - skipped_weight;
  if (weight <= 0) return {};
  double mean = 0;
  double moment = 0;  // The mean of excess times survival probability.
  for (std::size_t i = first_point; i < base_point; ++i) {
    const double fraction = sketch.point_weight(i) / weight;
    const double excess = static_cast<double>(sketch.scores[i]) - sketch.scores[base_point];
    mean += fraction * excess;
    moment += fraction * excess *
              ((sketch.cumulative_weights[i] - skipped_weight) / weight - fraction / 2);
  }
  const double row_count = weight / sketch.total_weight() * sketch.effective_row_count;
  const double shape = std::clamp(2 - mean / std::max(mean - 2 * moment, mean / 4), -0.5, 1.0) *
                       row_count / (row_count + kPriorRows);
  return {.scale = mean * (1 - shape), .shape = shape};
}

double ComputeTailPValue(const ParetoTail& tail, double score) {
  if (tail.scale == 0) return 0;
  const double excess = (score - tail.threshold) / tail.scale;
  return tail.p_value *
         std::exp(tail.shape > 0 ? -std::log1p(tail.shape * excess) / tail.shape : -excess);
}

// The sketch stores floats, and a score must compare equal to its own point.
float RoundToFloat(double score) {
  return static_cast<float>(std::min<double>(score, std::numeric_limits<float>::max()));
}

double ComputePValueFromRank(const Calibration& calibration, double score,
                             std::size_t point_count) {
  if (RoundToFloat(score) <= calibration.tail.threshold)
    return ComputeEmpiricalPValue(calibration.sketch, point_count);
  if (std::isnan(score)) return score;
  return ComputeTailPValue(calibration.tail, std::max(score, calibration.tail.threshold));
}

bool IsFiniteNonNegative(double value) { return value >= 0 && std::isfinite(value); }

}  // namespace

Calibration FitCalibration(QuantileSketch sketch) {
  const std::size_t first_point = CountOutlierPoints(sketch);
  const double outlier_fraction = sketch.GetTopWeight(first_point) / sketch.total_weight();
  const double fit_fraction =
      std::clamp(kMinTailFitRows / sketch.effective_row_count, kTailFitFraction, 0.5);
  const double empirical_fraction =
      std::min(kMinEmpiricalRows / sketch.effective_row_count, fit_fraction / 4);
  const std::size_t base_point =
      std::max(first_point, sketch.FindPointAtFraction(outlier_fraction + fit_fraction));
  const std::size_t threshold_point =
      std::max(first_point, sketch.FindPointAtFraction(outlier_fraction + empirical_fraction));

  const ParetoFit fit = FitPareto(sketch, first_point, base_point);
  // A small sample determines neither the tail nor the scale of the scores, so the tail is then
  // wide and heavy, like Student's t relative to the Gaussian.
  const double uncertainty = std::pow(kMinCalibrationRows / sketch.effective_row_count, 2);
  const double min_scale = uncertainty * sketch.scores[threshold_point];
  if (fit.scale <= 0 && min_scale <= kScoreTolerance) {  // The top scores are all equal.
    const auto top_score = static_cast<float>(sketch.scores[threshold_point] + kScoreTolerance);
    sketch.scores[threshold_point] =
        threshold_point == 0 ? top_score : std::min(top_score, sketch.scores[threshold_point - 1]);
    return {.sketch = std::move(sketch), .tail = {.threshold = top_score}};
  }
  // A negative shape reduces the scale up to the threshold. Above it the shape is clamped to 0,
  // since a negative one implies an upper bound on scores that no sample can establish.
  const double threshold_scale =
      fit.scale + fit.shape * (sketch.scores[threshold_point] - sketch.scores[base_point]);
  const ParetoTail tail{.threshold = sketch.scores[threshold_point],
                        .p_value = ComputeEmpiricalPValue(sketch, threshold_point),
                        .scale = std::max({threshold_scale, fit.scale / 2, min_scale}),
                        .shape = std::max(fit.shape, std::min(std::sqrt(uncertainty), 1.0))};
  return {.sketch = std::move(sketch), .tail = tail};
}

double Calibration::ComputePValue(double score) const {
  return ComputePValueFromRank(*this, score, sketch.CountPointsAtOrAbove(RoundToFloat(score)));
}

void Calibration::ComputePValues(std::span<const double> scores, std::span<double> p_values) const {
  constexpr std::size_t kBatchSize = 8;
  std::size_t offset = 0;
  for (; offset + kBatchSize <= scores.size(); offset += kBatchSize) {
    std::array<float, kBatchSize> rounded{};
    std::ranges::transform(scores.subspan(offset, kBatchSize), rounded.begin(), RoundToFloat);
    const auto point_counts = sketch.CountPointsAtOrAbove(rounded);
    for (std::size_t i = 0; i < kBatchSize; ++i)
      p_values[offset + i] = ComputePValueFromRank(*this, scores[offset + i], point_counts[i]);
  }
  for (; offset < scores.size(); ++offset) p_values[offset] = ComputePValue(scores[offset]);
}

Calibration MakeEmpiricalCalibration(QuantileSketch sketch) {
  return {.sketch = std::move(sketch), .tail = {.threshold = std::numeric_limits<float>::max()}};
}

double ComputeOutlierFraction(const QuantileSketch& sketch, double min_score) {
  const auto get_fraction = [&](std::size_t point_count) {
    return sketch.GetTopWeight(
               std::min(point_count, sketch.CountPointsAtOrAbove(RoundToFloat(min_score)))) /
           sketch.total_weight();
  };
  const double extreme_fraction =
      get_fraction(CountPointsAbovePowerLaw(sketch, kMaxExtremeFraction, kExtremeRarityFactor));
  if (extreme_fraction * sketch.effective_row_count > GetMaxOutlierRows(sketch))
    return extreme_fraction;
  return get_fraction(CountOutlierPoints(sketch));
}

absl::Status ValidateCalibration(const Calibration& calibration) {
  const auto& [sketch, tail] = calibration;
  const bool is_valid =
      !sketch.scores.empty() && sketch.scores.size() == sketch.cumulative_weights.size() &&
      std::ranges::all_of(sketch.scores, IsFiniteNonNegative) &&
      std::ranges::all_of(sketch.cumulative_weights, IsFiniteNonNegative) &&
      std::ranges::is_sorted(sketch.scores, std::greater()) &&
      std::ranges::is_sorted(sketch.cumulative_weights) && sketch.total_weight() > 0 &&
      IsFiniteNonNegative(sketch.effective_row_count - 1) && IsFiniteNonNegative(tail.threshold) &&
      IsFiniteNonNegative(tail.scale) && IsFiniteNonNegative(tail.shape) && tail.p_value >= 0 &&
      tail.p_value <= 1;
  return is_valid ? absl::OkStatus()
                  : absl::InvalidArgumentError("a calibration is empty, unsorted or out of range");
}

}  // namespace som
