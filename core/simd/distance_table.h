#pragma once

#include <cstddef>
#include <span>

#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/simd/packed_matrix.h"

namespace som {

// Functions that compute one value per (row, cell) pair. Rows must not have missing values.

Matrix ComputeDotProducts(const Matrix& rows, const PackedMatrix& cells);

// Writes to `out` the distances from rows [`first_row`, `first_row` + out.row_count()) to `cells`.
void FillDistances(const Matrix& rows, std::size_t first_row, const PackedMatrix& cells,
                   Metric metric, Matrix& out);

// Returns the weighted root mean square of the smallest `distances` whose `weights` sum to
// `target_weight`; the last one is counted fractionally. Both spans must be rows of a Matrix, since
// its padding is read.
float ComputeRmsOfSmallest(std::span<const float> distances, std::span<const float> weights,
                           float target_weight);

}  // namespace som
