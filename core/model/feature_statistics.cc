#include "core/model/feature_statistics.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>

#include "core/base/distributed_select.h"
#include "core/features/column_statistics.h"
#include "core/model/range_check.h"

namespace som {
namespace {

// A value is an outlier beyond this many standard deviations of the other values.
constexpr double kOutlierStddevs = 20;
// At most this fraction of a feature's values are outlier candidates. A larger group is part of the
// distribution.
constexpr double kMaxOutlierValueFraction = 0.03;
// Outliers within kMaxOutlierValueFraction exceed this many standard deviations even after
// inflating the standard deviation.
constexpr double kOutlierCandidateStddevs = 5;
// The minimum factor by which outliers must inflate a standard deviation to be excluded.
constexpr double kMinInflationToExclude = 1.5;

struct Moments {
  double mean = 0;
  double stddev = 0;
};

Moments ComputeMoments(double weight, double sum, double sum_of_squares) {
  constexpr double kRelativeTolerance = 1e-6;  // A stddev below this fraction of the mean is 0.
  if (weight == 0) return {};
  const double mean = sum / weight;
  const double stddev = std::sqrt(std::max(0.0, sum_of_squares / weight - mean * mean));
  return {.mean = mean, .stddev = stddev > kRelativeTolerance * std::abs(mean) ? stddev : 0};
}

Moments ComputeColumnMoments(const ColumnSums& column_sums, std::size_t i) {
  return ComputeMoments(column_sums.weights[i], column_sums.sums[i], column_sums.squared_sums[i]);
}

void StoreMoments(const Moments& moments, std::size_t feature, FeatureStatistics& statistics) {
  statistics.means[feature] = moments.mean;
  statistics.stddevs[feature] = moments.stddev;
}

// The non-missing values of one feature, distributed over all ranks.
class FeatureValues {
 public:
  FeatureValues(const Matrix& rows, std::span<const float> weights, std::size_t feature,
                const Communicator& communicator)
      : communicator_(&communicator) {
    entries_.reserve(rows.row_count());
    for (std::size_t row = 0; row < rows.row_count(); ++row) {
      if (std::isnan(rows[row][feature])) continue;
      entries_.push_back(
          {.value = rows[row][feature], .weight = weights.empty() ? 1 : weights[row]});
    }
    size_ = communicator.AllReduceCount(entries_.size());
  }

  // Returns the moments without the kMaxOutlierValueFraction of values farthest from the median.
  Moments ComputeTrimmedMoments() {
    const double median =
        SelectNthKey(std::span(entries_), size_ / 2, *communicator_, &Entry::value);
    const auto get_deviation = [&](const Entry& entry) { return std::abs(entry.value - median); };
    const auto candidate_count =
        static_cast<std::size_t>(std::ceil(kMaxOutlierValueFraction * size_));
    return ComputeMomentsWithin(
        median, SelectNthKey(std::span(entries_), size_ - candidate_count - 1, *communicator_,
                             get_deviation));
  }

  Moments ComputeMomentsWithin(double center, double radius) const {
    double weight = 0;
    double sum = 0;
    double sum_of_squares = 0;
    for (const Entry& entry : entries_) {
      if (std::abs(entry.value - center) > radius) continue;
      weight += entry.weight;
      sum += entry.weight * entry.value;
      sum_of_squares += entry.weight * entry.value * entry.value;
    }
    communicator_->AllReduceScalars(weight, sum, sum_of_squares);
    return ComputeMoments(weight, sum, sum_of_squares);
  }

  double ComputeClampedMean(double center, double radius) const {
    double weight = 0;
    double sum = 0;
    for (const Entry& entry : entries_) {
      weight += entry.weight;
      sum += entry.weight * std::clamp(entry.value, center - radius, center + radius);
    }
    communicator_->AllReduceScalars(weight, sum);
    return sum / weight;
  }

  std::size_t size() const { return size_; }

 private:
  struct Entry {
    double value = 0;
    double weight = 0;
  };

  const Communicator* communicator_;
  std::vector<Entry> entries_;  // Local to this rank.
  std::size_t size_ = 0;
};

// Removes the effect of outliers from the stored moments of `feature`.
void TrimFeatureOutliers(FeatureValues values, std::size_t feature, const FeatureEncoder& encoder,
                         FeatureStatistics& statistics) {
  if (values.size() < 3) return;
  const auto get_unit = [&](const Moments& moments) {
    return moments.stddev > 0 ? moments.stddev : encoder.GetUnitLength(feature);
  };
  const Moments trimmed = values.ComputeTrimmedMoments();
  const Moments inliers =
      values.ComputeMomentsWithin(trimmed.mean, kOutlierStddevs * get_unit(trimmed));
  const double inflation = statistics.stddevs[feature] / get_unit(inliers);
  if (inflation < kMinInflationToExclude) return;
  // DriftWindow clamps its values the same way, so the same outliers in live rows cause no shift.
  StoreMoments({.mean = values.ComputeClampedMean(inliers.mean, kClampStddevs * get_unit(inliers)),
                .stddev = inliers.stddev},
               feature, statistics);
}

// Returns whether column `i` has a value more than `radius` from `mean`.
bool HasValueOutside(const ColumnSums& column_sums, std::size_t i, double mean, double radius) {
  return column_sums.minima[i] < mean - radius || column_sums.maxima[i] > mean + radius;
}

// Requires that `statistics.means` and `statistics.stddevs` already include `rows`.
void UpdateFractions(const Matrix& rows, std::span<const float> weights, double old_weight,
                     const Communicator& communicator, FeatureStatistics& statistics) {
  const std::size_t width = rows.width();
  for (auto* fractions :
       {&statistics.missing_fractions, &statistics.low_fractions, &statistics.high_fractions}) {
    fractions->resize(width);
    for (double& fraction : *fractions) fraction *= old_weight;
  }
  AccumulateTailWeights(
      rows, weights, statistics.means, statistics.stddevs, kMiddleBandStddevs / 2,
      {statistics.missing_fractions, statistics.low_fractions, statistics.high_fractions});
  double total_weight = weights.empty() ? old_weight + static_cast<double>(rows.row_count())
                                        : std::ranges::fold_left(weights, old_weight, std::plus());
  communicator.AllReduceScalars(total_weight);
  for (auto* fractions :
       {&statistics.missing_fractions, &statistics.low_fractions, &statistics.high_fractions}) {
    communicator.AllReduceSum(*fractions);
    for (double& fraction : *fractions) fraction = std::min(fraction / total_weight, 1.0);
  }
}

// Replaces each outlier with a value kClampStddevs from the mean. After a real distribution shift
// there are many, and they grow the standard deviation with each update until it covers them.
Matrix ClampOutliers(Matrix rows, const FeatureEncoder& encoder,
                     const FeatureStatistics& statistics) {
  for (std::size_t i = 0; i < rows.width(); ++i) {
    if (encoder.schema().is_indicator(i)) continue;
    const double mean = statistics.means[i];
    const double unit = statistics.GetDriftUnit(encoder, i);
    for (std::size_t row = 0; row < rows.row_count(); ++row) {
      float& value = rows[row][i];
      if (std::abs(value - mean) > kOutlierStddevs * unit) {
        value = static_cast<float>(mean + std::copysign(kClampStddevs * unit, value - mean));
      }
    }
  }
  return rows;
}

}  // namespace

double FeatureStatistics::GetDriftUnit(const FeatureEncoder& encoder, std::size_t feature) const {
  const double stddev = stddevs[feature];
  return stddev > 0 ? stddev : encoder.GetUnitLength(feature);
}

void FeatureStatistics::Fit(const FeatureEncoder& encoder, const Matrix& rows,
                            std::span<const float> weights, const Communicator& communicator) {
  const ColumnSums column_sums = ComputeColumnSums(rows, weights, communicator);
  means.resize(rows.width());
  stddevs.resize(rows.width());

  ParallelFor(
      communicator, rows.width(), 30 * rows.row_count(), [&](std::size_t begin, std::size_t end) {
        for (std::size_t i = begin; i < end; ++i) {
          const Moments raw_moments = ComputeColumnMoments(column_sums, i);
          StoreMoments(raw_moments, i, *this);
          if (raw_moments.stddev > 0 && !encoder.schema().is_indicator(i) &&
              HasValueOutside(column_sums, i, raw_moments.mean,
                              kOutlierCandidateStddevs * raw_moments.stddev)) {
            TrimFeatureOutliers(FeatureValues(rows, weights, i, communicator), i, encoder, *this);
          }
        }
      });
  UpdateFractions(rows, weights, 0, communicator, *this);
}

void FeatureStatistics::Update(const FeatureEncoder& encoder, const Matrix& rows,
                               std::span<const float> weights, double old_weight) {
  ColumnSums column_sums(rows.width());
  for (std::size_t i = 0; i < rows.width(); ++i) {
    column_sums.weights[i] = old_weight;
    column_sums.sums[i] = old_weight * means[i];
    column_sums.squared_sums[i] = old_weight * (std::pow(means[i], 2) + std::pow(stddevs[i], 2));
  }
  AddToColumnSums(ClampOutliers(rows, encoder, *this).values(), weights, column_sums);
  for (std::size_t i = 0; i < rows.width(); ++i)
    StoreMoments(ComputeColumnMoments(column_sums, i), i, *this);
  if (has_fractions())
    UpdateFractions(rows, weights, old_weight, Communicator::SingleProcess(), *this);
}

void FeatureStatistics::Permute(FeaturePermutation permutation) {
  for (auto* values : {&means, &stddevs, &missing_fractions, &low_fractions, &high_fractions}) {
    PermuteFeatures(permutation, *values);
  }
}

absl::Status FeatureStatistics::Validate(std::size_t dimension_count) const {
  SOM_RETURN_IF_ERROR(
      ValidateValues("feature means", means, dimension_count, -kMaxStatistic, kMaxStatistic));
  SOM_RETURN_IF_ERROR(
      ValidateValues("standard deviations", stddevs, dimension_count, 0, kMaxStatistic));
  for (const auto* fractions : {&missing_fractions, &low_fractions, &high_fractions}) {
    SOM_RETURN_IF_ERROR(ValidateValues("feature fractions", *fractions,
                                       has_fractions() ? dimension_count : 0, 0, 1));
  }
  return absl::OkStatus();
}

}  // namespace som
