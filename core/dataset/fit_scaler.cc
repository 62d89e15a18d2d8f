#include "core/dataset/fit_scaler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/base/distributed_select.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/features/column_statistics.h"
#include "core/util/status.h"

namespace som {
namespace {

// The maximum distance between a flag's two values, in indicator lengths.
constexpr double kFlagLengthFactor = 1.7;
// The z-score distance between the values of an evenly split flag.
constexpr double kMinFlagLength = 2;

// In the units of the converted rows, that is, after the scaler's origin and gain.
struct CenterAndScale {
  double center = 0;
  double scale = 0;
};

// Returns the local row indices of a sample over all ranks, drawn in proportion to row weight.
std::vector<std::uint32_t> DrawStratifiedSample(const Dataset& dataset) {
  constexpr std::size_t kMaxSampleSize = 200'000;
  const ShardRange weight_range = dataset.communicator->ComputeShardRange(
      dataset.weights.empty()
          ? static_cast<double>(dataset.rows.row_count())
          : std::accumulate(dataset.weights.begin(), dataset.weights.end(), 0.0));
  const bool has_integer_weights = !dataset.communicator->AllReduceOr(
      std::ranges::any_of(dataset.weights, [](float w) { return w != std::floor(w); }));
  const double stratum_weight = has_integer_weights && weight_range.total <= kMaxSampleSize
                                    ? 1
                                    : weight_range.total / kMaxSampleSize;
  std::vector<std::uint32_t> row_indices;
  // One draw per stratum, at a random offset to avoid aliasing with periodic rows.
  Random random(0);
  double next_position = stratum_weight * random.NextDouble();
  double draw_count = 0;
  double cumulative_weight = weight_range.first;
  for (std::uint32_t row = 0; row < dataset.rows.row_count(); ++row) {
    cumulative_weight += dataset.weight(row);
    while (next_position < cumulative_weight) {
      if (next_position >= weight_range.first) row_indices.push_back(row);
      next_position = stratum_weight * (++draw_count + random.NextDouble());
    }
  }
  return row_indices;
}

// Returns the `fraction` quantile of `values` over all ranks, which have `total_count` values.
double ComputeGlobalQuantile(std::span<float> values, std::size_t total_count, double fraction,
                             const Communicator& communicator) {
  const double position = fraction * static_cast<double>(total_count - 1);
  const auto index = static_cast<std::size_t>(position);
  const double lower = SelectNthKey(values, index, communicator);
  std::size_t greater_count = 0;
  float upper = std::numeric_limits<float>::max();
  for (const float value : values) {
    greater_count += value > lower ? 1 : 0;
    upper = std::min(upper, value > lower ? value : upper);
  }
  if (index + 1 == total_count ||
      index + 1 + communicator.AllReduceCount(greater_count) < total_count) {
    return lower;
  }
  return std::lerp(lower, std::ranges::min(communicator.AllGatherFlat(std::vector{upper})),
                   position - std::floor(position));
}

// Sets each center to the median, and each scale to the interquartile range if that is > 0.
void ApplyRobustEstimates(const Dataset& dataset, std::span<CenterAndScale> estimates) {
  const std::vector<std::uint32_t> row_indices = DrawStratifiedSample(dataset);
  ParallelFor(
      *dataset.communicator, estimates.size(), 50 * row_indices.size(),
      [&](std::size_t begin, std::size_t end) {
        std::vector<float> values;
        for (std::size_t i = begin; i < end; ++i) {
          values.clear();
          for (const std::uint32_t row : row_indices) {
            if (!std::isnan(dataset.rows[row][i])) values.push_back(dataset.rows[row][i]);
          }
          const std::size_t total_count = dataset.communicator->AllReduceCount(values.size());
          if (total_count == 0) continue;
          const auto compute_quantile = [&](double fraction) {
            return ComputeGlobalQuantile(values, total_count, fraction, *dataset.communicator);
          };
          estimates[i].center = compute_quantile(0.5);
          const double upper_quartile = compute_quantile(0.75);
          const double interquartile_range = upper_quartile - compute_quantile(0.25);
          if (interquartile_range > 0) estimates[i].scale = interquartile_range;
        }
      });
}

std::vector<CenterAndScale> EstimateCentersAndScales(Scaling scaling, const ColumnSums& statistics,
                                                     const Dataset& dataset) {
  const Scaler& scaler = dataset.scaler;
  std::vector<CenterAndScale> estimates(statistics.sums.size());
  for (std::size_t i = 0; i < estimates.size(); ++i) {
    const double mean = statistics.sums[i] / statistics.weights[i];
    const double variance = statistics.squared_sums[i] / statistics.weights[i] - mean * mean;
    estimates[i] =
        scaling == Scaling::kMinMax
            ? CenterAndScale{.center = statistics.minima[i],
                             .scale = statistics.maxima[i] - statistics.minima[i]}
            : CenterAndScale{.center = mean, .scale = std::sqrt(std::max(variance, 0.0))};
  }
  if (scaling == Scaling::kRobust) ApplyRobustEstimates(dataset, estimates);
  for (std::size_t i = 0; i < estimates.size(); ++i) {
    if (dataset.schema.is_indicator(i)) continue;
    const bool has_log = dataset.schema.encoding(i).log_scale > 0;
    const double unit = has_log ? 1 : scaler.gains[i];
    // Treat a column that varies only by rounding error as constant, to avoid amplifying noise.
    const double rounding_error =
        has_log ? 1e-6
                : 4 * std::numeric_limits<double>::epsilon() * std::abs(scaler.origins[i]) * unit;
    if (statistics.maxima[i] - statistics.minima[i] <= rounding_error || estimates[i].scale == 0) {
      estimates[i].scale = unit;
    }
    if (scaling == Scaling::kNone) estimates[i] = {.center = 0, .scale = unit};
  }
  return estimates;
}

// Returns the length of an indicator that is set in `fraction` of `row_count` rows. Its square is
// the surprisal. That is too low for a value that is rare or absent in training, so unless
// `is_in_vocabulary` the length grows like a z-score: a new HTTP method scores high, and a new
// value of a high-cardinality column, such as a user agent, does not.
double ComputeIndicatorLength(double fraction, std::size_t row_count, bool is_in_vocabulary) {
  const auto count = static_cast<double>(row_count);
  const double probability = (std::max(fraction, 0.0) * count + 0.5) / (count + 1);
  return std::sqrt(-std::log(probability) + (is_in_vocabulary ? 0 : 0.1 / probability));
}

// The rows with a rare flag have such large z-scores that they account for all false alarms.
// Returns the scale that instead separates the two values of a binary column as an indicator would,
// or 0 for any other column.
double ComputeFlagScale(const ColumnSums& statistics, std::size_t column, std::size_t row_count) {
  const double mean = statistics.sums[column] / statistics.weights[column];
  const double variance =
      statistics.squared_sums[column] / statistics.weights[column] - mean * mean;
  const double below = mean - statistics.minima[column];
  const double above = statistics.maxima[column] - mean;
  // Only two-valued data reaches the Bhatia-Davis bound on the variance.
  if (below <= 0 || above <= 0 || variance < 0.999 * below * above) return 0;
  const double length = ComputeIndicatorLength(std::min(below, above) / (below + above), row_count,
                                               /*is_in_vocabulary=*/false);
  return (below + above) / std::max(kFlagLengthFactor * length, kMinFlagLength);
}

// Fails if squared distances between scaled rows would overflow or underflow a float.
absl::Status ValidateScaledRange(const ColumnSums& statistics, Metric metric,
                                 const Dataset& dataset) {
  float max_range = 0;
  for (std::size_t i = 0; i < statistics.minima.size(); ++i) {
    const float low = dataset.scaler.ApplyShiftAndFactor(i, statistics.minima[i]);
    const float high = dataset.scaler.ApplyShiftAndFactor(i, statistics.maxima[i]);
    if (std::max(-low, high) > kMaxScaledValue) {
      return InvalidArgumentErrorf(
          "column {:?} has magnitude {:g} after scaling, above the limit of {:g}; use z-score "
          "scaling",
          dataset.schema.features.at(i), std::max(-low, high), kMaxScaledValue);
    }
    max_range = std::max(max_range, high - low);
  }
  if (metric == Metric::kEuclidean && max_range > 0 && max_range < 1e-14F) {
    return InvalidArgumentErrorf(
        "the range of every column is below 1e-14, too small to train on; use z-score scaling");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FitScaler(Scaling scaling, Metric metric, double contamination, Dataset& dataset) {
  const ColumnSums statistics =
      ComputeColumnSums(dataset.rows, dataset.weights, *dataset.communicator);
  if (const auto empty_column = std::ranges::find(statistics.weights, 0.0);
      empty_column != statistics.weights.end()) {
    return InvalidArgumentErrorf(
        "column {:?} has no values; exclude it",
        dataset.schema.features[empty_column - statistics.weights.begin()]);
  }
  const std::vector<CenterAndScale> estimates =
      EstimateCentersAndScales(scaling, statistics, dataset);
  Scaler& scaler = dataset.scaler;
  scaler.kind = scaling;
  for (std::size_t feature = 0; feature < dataset.schema.features.size(); ++feature) {
    const double weight = dataset.feature_weights.empty() ? 1 : dataset.feature_weights[feature];
    const double weight_factor = metric == Metric::kManhattan ? weight : std::sqrt(weight);
    const auto fit_indicator = [&](std::size_t dimension, bool is_in_vocabulary) {
      // The rows with an unusual value may be the anomalies among the training rows.
      const double fraction = statistics.sums[dimension] / statistics.weights[dimension] -
                              (is_in_vocabulary ? 0 : contamination);
      scaler.factors[dimension] = static_cast<float>(
          weight_factor *
          ComputeIndicatorLength(fraction, dataset.row_range.total, is_in_vocabulary));
    };
    const FeatureEncoding& encoding = dataset.schema.encoding(feature);
    for (std::size_t i = 0; i < encoding.indicator_count(); ++i)
      fit_indicator(encoding.first_indicator + i, encoding.is_categorical);
    if (encoding.is_categorical) {
      fit_indicator(feature, /*is_in_vocabulary=*/false);
      continue;
    }
    const double min_scale = scaling == Scaling::kZScore
                                 ? ComputeFlagScale(statistics, feature, dataset.row_range.total)
                                 : 0;
    scaler.factors[feature] = static_cast<float>(
        std::clamp(weight_factor / std::max(estimates[feature].scale, min_scale), 1e-30, 1e30));
    // Only cosine distance depends on the center. For other metrics a shift only loses precision.
    if (metric == Metric::kCosine)
      scaler.shifts[feature] = static_cast<float>(estimates[feature].center);
  }
  return ValidateScaledRange(statistics, metric, dataset);
}

}  // namespace som
