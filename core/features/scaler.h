#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace som {

enum class Scaling : std::uint8_t { kZScore, kNone, kMinMax, kRobust };

// Maps a feature from original units to the scaled space in two steps:
//
//   converted = float((value - origin) * gain)
//   scaled    = (converted - shift) * factor
//
// Training converts rows to float at ingestion, before their variance is known, so it stores no
// doubles yet loses no precision to a large offset. Inference repeats both steps, so a training row
// scales to bit-identical floats. Each vector has one entry per dimension, and a
// FeatureEncoding applies between the two steps.
struct Scaler {
  Scaling kind = Scaling::kNone;
  std::vector<double> origins;
  std::vector<double> gains;
  std::vector<float> shifts;
  std::vector<float> factors;

  // Returns a scaler that only subtracts `origins`.
  static Scaler MakeUnscaled(std::vector<double> origins);

  float ConvertToFloat(std::size_t feature, double value) const {
    return static_cast<float>((value - origins[feature]) * gains[feature]);
  }
  float ApplyShiftAndFactor(std::size_t feature, float converted) const {
    return (converted - shifts[feature]) * factors[feature];
  }

  // Returns scaled units per original unit, including the feature weight.
  double GetSlope(std::size_t feature) const { return gains[feature] * factors[feature]; }
};

// Scales row-major `rows` into `out`. Stops after writing the first row that has a missing value or
// a scaled magnitude above `limit`. Returns the number of rows before that row.
std::size_t ScaleRowsUntilInvalid(std::span<const float> rows, const Scaler& scaler, float limit,
                                  float* out);
std::size_t ScaleRowsUntilInvalid(std::span<const double> rows, const Scaler& scaler, float limit,
                                  float* out);

// Applies `Scaler::ApplyShiftAndFactor` in place to `rows`, the output of `Scaler::ConvertToFloat`.
void FinishScaling(const Scaler& scaler, std::span<float> rows);

}  // namespace som
