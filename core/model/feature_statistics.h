#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/features/feature_encoder.h"
#include "core/features/feature_permutation.h"

namespace som {

// Values are clamped to this many standard deviations when computing a mean, which biases the mean
// of any distribution by less than 1/32 of a standard deviation.
inline constexpr double kClampStddevs = 8;
// Width, in standard deviations, of the band around the mean in which a value is neither low nor
// high.
inline constexpr double kMiddleBandStddevs = 0.1;
// This many rows estimate a mean to about 0.01 standard deviations, as drift detection requires.
inline constexpr std::size_t kFeatureStatisticsSampleSize = 16'384;

// Statistics of normal rows, with one entry per dimension, in the encoded space.
struct FeatureStatistics {
  // These exclude outliers, except in an indicator.
  std::vector<double> means;
  std::vector<double> stddevs;
  // The fractions of rows in which the feature is missing, below the middle band and above it.
  // Empty in a model stored without them.
  std::vector<double> missing_fractions;
  std::vector<double> low_fractions;
  std::vector<double> high_fractions;

  bool has_fractions() const { return !missing_fractions.empty(); }

  // Returns the unit of drift for `feature`: its standard deviation, or one original unit if it is
  // constant.
  double GetDriftUnit(const FeatureEncoder& encoder, std::size_t feature) const;

  // Fits the encoded rows of all ranks. `weights` has one entry per row, or is empty for unit
  // weights.
  void Fit(const FeatureEncoder& encoder, const Matrix& rows, std::span<const float> weights,
           const Communicator& communicator = Communicator::SingleProcess());

  // Merges `rows` into the statistics, whose current values have the weight `old_weight`.
  void Update(const FeatureEncoder& encoder, const Matrix& rows, std::span<const float> weights,
              double old_weight);

  void Permute(FeaturePermutation permutation);

  absl::Status Validate(std::size_t dimension_count) const;

  bool operator==(const FeatureStatistics&) const = default;
};

}  // namespace som
