#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/matrix.h"

namespace som {

// A partition of the map into small, approximately square blocks of cells. Neighbouring cells of a
// trained map are similar, so a row's distances to the block centroids can prune most blocks.
struct CellBlocks {
  static constexpr std::size_t kMinBlockSize = 16;
  static constexpr std::size_t kMaxBlockSize = 1024;
  static constexpr std::size_t kMaxBlockCount = 1024;

  std::size_t block_size = kMinBlockSize;   // A power of two. The last block may be smaller.
  std::vector<std::uint32_t> cell_indices;  // Grouped by block.
  Matrix centroids;
};

// `cells` are in row-major order on a map of width `map_width`. An incorrect `map_width` only makes
// pruning less effective.
CellBlocks MakeCellBlocks(const Matrix& cells, std::size_t map_width);

}  // namespace som
