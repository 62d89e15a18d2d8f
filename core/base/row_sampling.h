#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/base/random.h"

namespace som {

std::vector<std::uint32_t> FindPositiveIndices(const auto& values) {
  std::vector<std::uint32_t> indices;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] > 0) indices.push_back(i);
  }
  return indices;
}

// Stratified sampling: splits the rows of all ranks into `count` equal ranges and draws one row
// from each. Returns the sampled rows that are in `shard`, as indices relative to `shard.first`.
inline std::vector<std::uint32_t> SampleStratifiedIndices(std::size_t count,
                                                          const ShardRange<std::size_t>& shard) {
  std::vector<std::uint32_t> row_indices;
  Random random(0);
  for (std::size_t stratum = 0; stratum < count; ++stratum) {
    const std::size_t first_row = stratum * shard.total / count;
    const std::size_t row =
        first_row + random.NextIndex((stratum + 1) * shard.total / count - first_row);
    if (shard.contains(row)) row_indices.push_back(row - shard.first);
  }
  return row_indices;
}

Matrix GatherRows(const Matrix& rows, const auto& row_indices) {
  Matrix gathered;
  gathered.Reshape(row_indices.size(), rows.width());
  for (std::size_t i = 0; i < row_indices.size(); ++i) {
    std::ranges::copy(rows[row_indices[i]], gathered[i].begin());
  }
  return gathered;
}

}  // namespace som
