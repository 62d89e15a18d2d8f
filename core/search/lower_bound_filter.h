#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/search/query_batch.h"
#include "core/simd/packed_matrix.h"

namespace som {

// Computes lower bounds on squared Euclidean distances, at one multiply-add per dimension and cell:
//
//   |x - w|^2 = |x|^2 + |w|^2 - 2 x.w
//
// To limit cancellation error, x and w are taken relative to `center`, and the squared norms are
// reduced by the maximum rounding error. If `axes` is not empty, x and w are replaced by sketches:
// their projections onto the axes, followed by the norm of the residual. The dot product of two
// sketches is at least x.w.
struct LowerBoundFilter {
  Matrix center;
  PackedMatrix axes;   // Orthonormal; may be empty.
  PackedMatrix cells;  // -2 w, with |w|^2 as the bias.
  float relative_error = 0;
};

// `axes` must have at most PackedMatrix::kPanelSize rows.
LowerBoundFilter MakeLowerBoundFilter(const Matrix& cells, const Matrix& center,
                                      const Matrix& axes);

struct FilterSearchStats {
  std::size_t exact_distance_count = 0;  // Distances that the filter did not prune.
  std::uint64_t skipped_mask = 0;        // Bit i: row i has a missing value and was not searched.
};

// Searches the rows of `batch` selected by `row_mask`. `metric` must be Euclidean or cosine, and
// `cells` must be the codebook that `filter` was built from.
FilterSearchStats SearchWithFilter(const LowerBoundFilter& filter, std::span<const float> cells,
                                   Metric metric, const QueryBatch& batch,
                                   std::uint64_t row_mask = kAllRowsMask);

// Returns the number of float lanes per vector on the current SIMD target.
std::size_t GetVectorLaneCount();

}  // namespace som
