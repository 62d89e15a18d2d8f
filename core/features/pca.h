#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"

namespace som {

inline constexpr std::size_t kMaxAxes = 64;

// The result of principal component analysis.
struct PrincipalAxes {
  Matrix mean;  // Shape: 1 x width.
  Matrix axes;  // Up to kMaxAxes orthonormal rows, by decreasing variance.
  std::vector<float> standard_deviations;  // One per axis.
};

// Estimates the principal axes from a sample of all ranks' `rows`, in time linear in the row width.
// Missing values are imputed with the mean. `weights` has one entry per row, or is empty.
PrincipalAxes ComputePrincipalAxes(
    const Matrix& rows, std::span<const float> weights = {},
    const Communicator& communicator = Communicator::SingleProcess());

}  // namespace som
