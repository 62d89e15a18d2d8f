#pragma once

#include <span>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/simd/vector_ops.h"

namespace som {

// Replaces `sums` with the sums and extrema over all ranks.
void AllReduceColumnSums(const Communicator& communicator, ColumnSums& sums);

// Computes per-column sums over the rows of all ranks, in parallel. `weights` has one entry per
// row, or is empty for unit weights.
ColumnSums ComputeColumnSums(const Matrix& rows, std::span<const float> weights,
                             const Communicator& communicator);

}  // namespace som
