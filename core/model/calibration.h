#pragma once

#include <span>

#include "absl/status/status.h"
#include "core/model/quantile_sketch.h"

namespace som {

inline constexpr double kMaxExtremeFraction = 0.1;

// A generalized Pareto distribution for scores too rare for an empirical p-value.
struct ParetoTail {
  double threshold = 0;  // The tail applies above this score.
  double p_value = 0;    // The p-value just above `threshold`.
  double scale = 0;      // If 0, every score above `threshold` has p-value 0.
  double shape = 0;      // At least 0; 0 is the exponential distribution.

  bool operator==(const ParetoTail&) const = default;
};

// The score distribution of normal rows under one ScoreMethod.
struct Calibration {
  QuantileSketch sketch;
  ParetoTail tail;

  // Returns the estimated fraction of normal rows with a score >= `score`.
  double ComputePValue(double score) const;
  // Batch version of ComputePValue(), several times faster. A NaN score yields NaN.
  void ComputePValues(std::span<const double> scores, std::span<double> p_values) const;

  bool operator==(const Calibration&) const = default;
};

// Fits a Pareto tail to the highest scores of `sketch`, excluding outliers. `sketch` must not be
// empty.
Calibration FitCalibration(QuantileSketch sketch);

// Returns a calibration with empirical p-values only, for bounded, discrete scores.
Calibration MakeEmpiricalCalibration(QuantileSketch sketch);

// Returns the fraction of the weight whose scores far exceed a power-law extrapolation of the
// remaining scores, and are at least `min_score`. It is at most about kMaxExtremeFraction.
double ComputeOutlierFraction(const QuantileSketch& sketch, double min_score);

// Checks that an untrusted (e.g. deserialized) `calibration` yields a p-value for every score.
absl::Status ValidateCalibration(const Calibration& calibration);

}  // namespace som
