#include "core/dataset/fit_transforms.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "core/base/row_sampling.h"
#include "core/features/column_statistics.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr std::size_t kMaxSampleRowCount = 1024;
constexpr std::size_t kMaxSampleValueCount = std::size_t{1} << 21;
// The minimum sample size for estimating the shape of a distribution.
constexpr std::size_t kMinValueCount = 16;

// A column's lowest or highest value is a sentinel if it is this many of the other values' standard
// deviations beyond all of them.
constexpr double kMinSentinelGap = 20;
constexpr std::size_t kMaxSentinelCount = 4;

// A non-negative column is heavy-tailed if the 99th percentile of its positive values is this many
// times their median. Its logarithm is linear below the kLinearFraction quantile, so that 0 is
// finite.
constexpr double kMinTailRatio = 5;
constexpr double kLinearFraction = 0.05;

// A constant feature is measured in this fraction of its value, or of 1 if that is more. Rounding
// noise is far below this unit, and any real change far above.
constexpr double kConstantResolution = 1e-6;

// The weighted moments and range of a set of values. Mergeable.
struct ValueSummary {
  double weight = 0;
  double sum = 0;
  double squared_sum = 0;
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();

  void AddValue(float value, double value_weight) {
    Merge({value_weight, value_weight * value, value_weight * value * value, value, value});
  }
  void Merge(const ValueSummary& other) {
    weight += other.weight;
    sum += other.sum;
    squared_sum += other.squared_sum;
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
  double ComputeStddev() const {
    return min < max ? std::sqrt(std::max(0.0, squared_sum / weight - std::pow(sum / weight, 2)))
                     : 0;
  }
  bool IsFarFrom(float value, double min_gap) const {
    const double stddev = ComputeStddev();
    return stddev > 0 && std::max(value - max, min - value) > min_gap * stddev;
  }
};

// Reorders `values`.
float SelectQuantile(std::span<float> values, double fraction) {
  const auto nth = values.begin() + std::lround(fraction * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

// Fits one numeric feature. All of its state is equal on every rank.
class TransformFitter {
 public:
  TransformFitter(const Dataset& dataset, const ColumnSums& sums, const Matrix& sample,
                  std::size_t feature, FeatureEncoding& encoding)
      : dataset_(dataset),
        feature_(feature),
        encoding_(encoding),
        zero_(dataset.scaler.ConvertToFloat(feature, 0)),
        summary_{sums.weights[feature], sums.sums[feature], sums.squared_sums[feature],
                 sums.minima[feature], sums.maxima[feature]} {
    sample_.reserve(sample.row_count());
    for (std::size_t row = 0; row < sample.row_count(); ++row) {
      if (!std::isnan(sample[row][feature])) sample_.push_back(sample[row][feature]);
    }
  }

  void FindSentinels() {
    bool is_found = sample_.size() >= kMinValueCount;
    while (is_found && encoding_.sentinels.size() < kMaxSentinelCount) {
      // Sentinels at both ends, such as 9999 and -9999, would each mask the other.
      is_found = TryAddSentinels({summary_.max}) || TryAddSentinels({summary_.min}) ||
                 TryAddSentinels({summary_.min, summary_.max});
    }
  }

  void FitLog(bool is_required) {
    if (summary_.weight == 0 || TryFitConstant()) return;
    std::vector<float> magnitudes;
    if (is_required || summary_.min >= zero_) {
      for (const float value : sample_) {
        if (value != zero_) magnitudes.push_back(std::abs(value - zero_));
      }
    }
    if (is_required && magnitudes.empty())
      magnitudes.push_back(std::max(summary_.max - zero_, zero_ - summary_.min));
    if (is_required || IsHeavyTailed(magnitudes)) {
      SetLog(zero_, SelectQuantile(magnitudes, kLinearFraction));
    } else {
      CompressOutliers();
    }
  }

 private:
  static bool IsHeavyTailed(std::span<float> magnitudes) {
    if (magnitudes.size() < kMinValueCount) return false;
    if (const auto [min, max] = std::ranges::minmax(magnitudes); max <= kMinTailRatio * min)
      return false;
    return SelectQuantile(magnitudes, 0.99) > kMinTailRatio * SelectQuantile(magnitudes, 0.5);
  }

  bool TryAddSentinels(std::initializer_list<float> candidates) {
    const auto is_candidate = [&](float value) { return std::ranges::contains(candidates, value); };
    const auto are_far_from = [&](const ValueSummary& rest, double min_gap) {
      return std::ranges::all_of(candidates,
                                 [&](float value) { return rest.IsFarFrom(value, min_gap); });
    };
    // The sample rules out nearly every column, without a pass over the rows.
    ValueSummary sample_rest;
    for (const float value : sample_) {
      if (!is_candidate(value)) sample_rest.AddValue(value, 1);
    }
    if (!are_far_from(sample_rest, kMinSentinelGap / 2)) return false;

    ValueSummary local_rest;
    for (std::size_t row = 0; row < dataset_.rows.row_count(); ++row) {
      const float value = dataset_.rows[row][feature_];
      if (value >= summary_.min && value <= summary_.max && !is_candidate(value))
        local_rest.AddValue(value, dataset_.weight(row));
    }
    ValueSummary rest;
    for (const ValueSummary& part : dataset_.communicator->AllGatherFlat(std::vector{local_rest}))
      rest.Merge(part);
    if (2 * rest.weight <= summary_.weight || !are_far_from(rest, kMinSentinelGap)) return false;
    encoding_.sentinels.append_range(candidates);
    std::erase_if(sample_, is_candidate);
    summary_ = rest;
    return true;
  }

  // A constant has no standard deviation to scale by. The logarithm makes any change detectable,
  // and prevents a large one from dominating incremental learning.
  bool TryFitConstant() {
    const double gain = dataset_.scaler.gains[feature_];
    const double magnitude = std::abs(summary_.min / gain + dataset_.scaler.origins[feature_]);
    if (summary_.max - summary_.min > 4 * std::numeric_limits<double>::epsilon() * magnitude * gain)
      return false;
    SetLog(summary_.min, kConstantResolution * std::max(magnitude, 1.0) * gain);
    return true;
  }

  // If the standard deviation exceeds the range of 98% of the values, a few outliers dominate it. A
  // logarithm that is nearly linear in that range restores the resolution of the other values.
  void CompressOutliers() {
    const double stddev = summary_.ComputeStddev();
    // Such outliers are many standard deviations from the mean, which is cheap to rule out.
    if (sample_.size() < kMinValueCount || summary_.max - summary_.min < 10 * stddev) return;
    const float range = SelectQuantile(sample_, 0.99) - SelectQuantile(sample_, 0.01);
    if (range > 0 && stddev > range) SetLog(SelectQuantile(sample_, 0.5), range);
  }

  void SetLog(float center, double scale) {
    encoding_.log_center = center;
    encoding_.log_scale = static_cast<float>(std::clamp(scale, 1e-18, 1e30));
  }

  const Dataset& dataset_;
  std::size_t feature_;
  FeatureEncoding& encoding_;
  float zero_;            // The converted value of 0.
  ValueSummary summary_;  // Of all rows, without the sentinels.
  std::vector<float> sample_;
};

absl::StatusOr<std::vector<std::optional<Transform>>> ResolveTransforms(
    const TrainingOptions& options, const FeatureSchema& schema) {
  const std::vector<std::string> names(std::from_range, std::views::keys(options.transforms));
  const auto features = FindColumnIndices(names, schema.features);
  SOM_RETURN_IF_ERROR(AnnotateStatus("transforms", features.status()));
  std::vector<std::optional<Transform>> transforms(schema.features.size());
  for (const auto [feature, transform] :
       std::views::zip(*features, std::views::values(options.transforms))) {
    if (schema.is_categorical(feature) && transform != Transform::kNone) {
      return InvalidArgumentErrorf("transforms: column {:?} is categorical",
                                   schema.features[feature]);
    }
    transforms[feature] = transform;
  }
  return transforms;
}

// Returns the same rows on every rank.
Matrix GatherSample(const Dataset& dataset) {
  const std::size_t width = dataset.rows.width();
  const std::size_t row_count =
      std::min({dataset.row_range.total, kMaxSampleRowCount, kMaxSampleValueCount / width});
  Matrix local_rows =
      GatherRows(dataset.rows, SampleStratifiedIndices(row_count, dataset.row_range));
  if (dataset.communicator->size() == 1) return local_rows;
  return {width,
          dataset.communicator->AllGatherFlat(std::vector(std::from_range, local_rows.values()))};
}

void AssignIndicatorDimensions(Dataset& dataset) {
  std::vector<FeatureEncoding>& encodings = dataset.schema.encodings;
  if (std::ranges::all_of(encodings,
                          [](const auto& encoding) { return encoding == FeatureEncoding(); }))
    encodings.clear();
  std::size_t dimension_count = dataset.schema.features.size();
  for (FeatureEncoding& encoding : encodings) {
    encoding.first_indicator = dimension_count;
    dimension_count += encoding.indicator_count();
  }
  dataset.scaler.origins.resize(dimension_count, 0);
  dataset.scaler.gains.resize(dimension_count, 1);
  dataset.scaler.shifts.resize(dimension_count, 0);
  dataset.scaler.factors.resize(dimension_count, 1);
}

}  // namespace

absl::Status FitTransforms(const TrainingOptions& options, Dataset& dataset) {
  SOM_ASSIGN_OR_RETURN(const auto transforms, ResolveTransforms(options, dataset.schema));
  const bool is_z_score = ResolveScaling(options) == Scaling::kZScore;
  if (is_z_score || !options.transforms.empty()) {
    const ColumnSums sums = ComputeColumnSums(dataset.rows, dataset.weights, *dataset.communicator);
    const Matrix sample = GatherSample(dataset);
    dataset.schema.encodings.resize(transforms.size());
    ParallelFor(*dataset.communicator, transforms.size(), 40 * sample.row_count(),
                [&](std::size_t begin, std::size_t end) {
                  for (std::size_t feature = begin; feature < end; ++feature) {
                    const std::optional<Transform> transform = transforms[feature];
                    if (dataset.schema.is_categorical(feature) || transform == Transform::kNone ||
                        (!is_z_score && !transform))
                      continue;
                    TransformFitter fitter(dataset, sums, sample, feature,
                                           dataset.schema.encodings[feature]);
                    if (is_z_score) fitter.FindSentinels();
                    if (transform || !options.scaling) fitter.FitLog(transform.has_value());
                  }
                });
  }
  AssignIndicatorDimensions(dataset);
  return absl::OkStatus();
}

}  // namespace som
