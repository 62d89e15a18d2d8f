#include "core/features/feature_permutation.h"

#include <algorithm>

namespace som {

std::vector<std::size_t> ExtendToDimensions(FeaturePermutation permutation,
                                            std::size_t dimension_count) {
  std::vector<std::size_t> extended(std::from_range, permutation);
  extended.append_range(std::views::iota(permutation.size(), dimension_count));
  return extended;
}

void PermuteFeatures(FeaturePermutation permutation, Matrix& rows) {
  if (permutation.size() == rows.width() && std::ranges::is_sorted(permutation)) return;
  std::vector<float> permuted_row(permutation.size());
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    std::ranges::transform(permutation, permuted_row.begin(),
                           [&](std::size_t old_index) { return rows[row][old_index]; });
    std::ranges::copy(permuted_row, &rows.values()[row * permuted_row.size()]);
  }
  rows.Reshape(rows.row_count(), permutation.size());
}

void PermuteFeatures(FeaturePermutation permutation, Scaler& scaler) {
  PermuteFeatures(permutation, scaler.origins);
  PermuteFeatures(permutation, scaler.gains);
  PermuteFeatures(permutation, scaler.shifts);
  PermuteFeatures(permutation, scaler.factors);
}

}  // namespace som
