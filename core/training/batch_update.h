#pragma once

#include <cstdint>
#include <span>

#include "core/base/grid.h"
#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/model/neighbourhood.h"

namespace som {

// A weighted subset of the rows of a matrix.
struct RowSample {
  std::span<const std::uint32_t> row_indices;  // Empty selects all rows.
  std::span<const float> weights;              // One per selected row, or empty for unit weights.
};

// Returns one row per cell: the weighted sum of the sampled rows whose BMU is that cell, followed
// by their total weight. With `has_missing_values` there is one total per feature. Results of the
// same shape may be added and scaled. `bmus` has one entry per sampled row.
Matrix SumRowsByCell(const Matrix& rows, bool has_missing_values, const RowSample& sample,
                     std::span<const std::int32_t> bmus, std::size_t cell_count);

// Sets each cell to the mean of all rows, weighted by the neighbourhood of their BMUs. `sums` is
// the result of SumRowsByCell. A value with zero total weight is unchanged.
void ApplyBatchUpdate(const Grid& grid, Neighbourhood neighbourhood, Metric metric, Matrix sums,
                      Matrix& cells);

}  // namespace som
