#include "core/features/scaler.h"

#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/features/scaler.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

// These scalar loops are auto-vectorized for each target.
HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

template <typename Number>
std::size_t ScaleRows(std::span<const Number> rows, const Scaler& scaler, float limit,
                      float* HWY_RESTRICT out) {
  const std::size_t width = scaler.origins.size();
  std::size_t row_count = 0;
  for (std::size_t row_offset = 0; row_offset < rows.size(); row_offset += width, ++row_count) {
    std::uint32_t valid_count = 0;
    for (std::size_t i = 0; i < width; ++i) {
      const float value =
          scaler.ApplyShiftAndFactor(i, scaler.ConvertToFloat(i, rows[row_offset + i]));
      out[row_offset + i] = value;
      valid_count += std::abs(value) <= limit ? 1 : 0;
    }
    if (valid_count < width) break;
  }
  return row_count;
}

std::size_t ScaleFloatRows(std::span<const float> rows, const Scaler& scaler, float limit,
                           float* out) {
  return ScaleRows(rows, scaler, limit, out);
}

std::size_t ScaleDoubleRows(std::span<const double> rows, const Scaler& scaler, float limit,
                            float* out) {
  return ScaleRows(rows, scaler, limit, out);
}

void FinishScalingImpl(const Scaler& scaler, std::span<float> rows) {
  const std::size_t width = scaler.origins.size();
  for (std::size_t row_offset = 0; row_offset < rows.size(); row_offset += width) {
    float* HWY_RESTRICT row = &rows[row_offset];
    for (std::size_t i = 0; i < width; ++i) row[i] = scaler.ApplyShiftAndFactor(i, row[i]);
  }
}

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(ScaleFloatRows);
HWY_EXPORT(ScaleDoubleRows);
HWY_EXPORT(FinishScalingImpl);

}  // namespace

Scaler Scaler::MakeUnscaled(std::vector<double> origins) {
  const std::size_t feature_count = origins.size();
  return {.kind = Scaling::kNone,
          .origins = std::move(origins),
          .gains = std::vector(feature_count, 1.0),
          .shifts = std::vector(feature_count, 0.0F),
          .factors = std::vector(feature_count, 1.0F)};
}

std::size_t ScaleRowsUntilInvalid(std::span<const float> rows, const Scaler& scaler, float limit,
                                  float* out) {
  return HWY_DYNAMIC_DISPATCH(ScaleFloatRows)(rows, scaler, limit, out);
}

std::size_t ScaleRowsUntilInvalid(std::span<const double> rows, const Scaler& scaler, float limit,
                                  float* out) {
  return HWY_DYNAMIC_DISPATCH(ScaleDoubleRows)(rows, scaler, limit, out);
}

void FinishScaling(const Scaler& scaler, std::span<float> rows) {
  HWY_DYNAMIC_DISPATCH(FinishScalingImpl)(scaler, rows);
}

}  // namespace som
#endif
