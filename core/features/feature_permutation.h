#pragma once

#include <cstddef>
#include <ranges>
#include <span>
#include <vector>

#include "core/base/matrix.h"
#include "core/features/scaler.h"

namespace som {

// New feature i is old feature `permutation[i]`. Unlisted features are dropped.
using FeaturePermutation = std::span<const std::size_t>;

// Returns the permutation of all `dimension_count` dimensions, in which the indicators stay in
// place.
std::vector<std::size_t> ExtendToDimensions(FeaturePermutation permutation,
                                            std::size_t dimension_count);

// No-op if `values` is empty.
template <typename Value>
void PermuteFeatures(FeaturePermutation permutation, std::vector<Value>& values) {
  if (values.empty()) return;
  values = permutation |
           std::views::transform([&](std::size_t old_index) { return values[old_index]; }) |
           std::ranges::to<std::vector>();
}
void PermuteFeatures(FeaturePermutation permutation, Matrix& rows);
void PermuteFeatures(FeaturePermutation permutation, Scaler& scaler);

}  // namespace som
