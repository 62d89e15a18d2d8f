#include "core/search/cell_blocks.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/simd/vector_ops.h"

namespace som {
namespace {

static_assert(kMaxCells <= CellBlocks::kMaxBlockCount * CellBlocks::kMaxBlockSize);

// Orders cells column by column within bands of `band_height` map rows, alternating direction
// between bands. Each column starts at a different row, so that neighbours, whose distances are the
// most similar, map to different SIMD lanes.
std::vector<std::uint32_t> ComputeSerpentineOrder(std::size_t cell_count, std::size_t map_width,
                                                  std::size_t band_height) {
  std::vector<std::uint32_t> order;
  order.reserve(cell_count);
  for (std::size_t band_start = 0; band_start * map_width < cell_count; band_start += band_height) {
    for (std::size_t step = 0; step < map_width; ++step) {
      const std::size_t x = band_start / band_height % 2 == 0 ? step : map_width - 1 - step;
      for (std::size_t i = 0; i < band_height; ++i) {
        const std::size_t cell = (band_start + ((i + 3 * x) & (band_height - 1))) * map_width + x;
        if (cell < cell_count) order.push_back(cell);
      }
    }
  }
  return order;
}

}  // namespace

CellBlocks MakeCellBlocks(const Matrix& cells, std::size_t map_width) {
  // A block size near sqrt(cell count) / 2 balances the cost of scanning centroids against that of
  // visiting blocks. The largest maps use larger blocks to bound the size of the pairwise tables.
  const int index_bits = std::bit_width(cells.row_count() - 1);
  const std::size_t block_size =
      std::max({CellBlocks::kMinBlockSize, (1UZ << (index_bits + 1) / 2) / 2,
                (1UZ << index_bits) / CellBlocks::kMaxBlockCount});
  const std::size_t band_height = 1UZ << (std::countr_zero(block_size) / 2);
  CellBlocks blocks{
      .block_size = block_size,
      .cell_indices =
          ComputeSerpentineOrder(cells.row_count(), std::max(map_width, 1UZ), band_height),
      .centroids = Matrix((cells.row_count() + block_size - 1) / block_size, cells.width())};
  ParallelFor(blocks.centroids.row_count(), block_size * (cells.width() / 4 + 20),
              [&](std::size_t begin, std::size_t end) {
                for (std::size_t block = begin; block < end; ++block) {
                  const std::size_t count =
                      std::min(block_size, cells.row_count() - block * block_size);
                  for (const std::uint32_t cell :
                       std::span(blocks.cell_indices).subspan(block * block_size, count)) {
                    AddScaledVector(1 / static_cast<float>(count), cells[cell],
                                    blocks.centroids[block].data());
                  }
                }
              });
  return blocks;
}

}  // namespace som
