#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/matrix.h"
#include "core/search/cell_blocks.h"
#include "core/simd/packed_matrix.h"

namespace som {

// A codebook quantized to 16-bit integers, which processes two dimensions per multiply-add.
//
// Rows and cells within a radius of `center` are rounded to a uniform grid. Rounding changes a
// distance by at most the diagonal of one grid step, so quantized distances prune nearly every
// cell. A cell outside the radius is projected onto the sphere, which can only decrease its
// distances.
struct QuantizedCodebook {
  // In quantization steps. Kernel sums are at most 1.5 * kRadius^2, which fits in an int32.
  static constexpr float kRadius = 32'000;

  bool empty() const { return packed_cells.cell_count() == 0; }

  Matrix center;
  float scale = 0;  // Quantization steps per scaled unit.
  // -w as int16 pairs with bias |w|^2 / 2, followed by at least kMinBlockSize padding cells.
  PackedMatrix packed_cells;
  std::vector<std::uint32_t> cell_indices;  // Maps an index in `packed_cells` to a cell index.

  // Tables for block pruning. Let s(x, a) be the kernel sum of point x and the centroid of block a.
  // For any cell w in block b,
  //
  //   s(w, a) - s(w, b) + s(x, b) - s(x, a) = (w - x).(b - a) <= |w - x| |b - a|
  //
  // so one comparison decides whether b can contain a cell within the search radius of a row near
  // a. For a row far from all cells, the block radius gives a tighter bound.
  struct BlockTables {
    std::size_t block_size = 0;
    PackedMatrix centroids;
    Matrix radii;               // [0][b] >= |w - b|.
    Matrix centroid_distances;  // [a][b] >= |b - a|. NaN if b == a or b is padding.
    Matrix margins;             // [a][b] <= s(w, a) - s(w, b).
  } block_tables;
  // A row with more candidate blocks is left unresolved. If 0, all cells are scanned.
  std::size_t max_visited_blocks = 0;
};

// Returns an empty codebook if `radius` is too small or too large for float arithmetic.
QuantizedCodebook QuantizeCodebook(const Matrix& cells, const CellBlocks& blocks, Matrix center,
                                   float radius);

// Enables block pruning in `quantized`. Costs about one scan of all cells per block.
void BuildBlockTables(const Matrix& cells, const CellBlocks& blocks, QuantizedCodebook& quantized);

}  // namespace som
