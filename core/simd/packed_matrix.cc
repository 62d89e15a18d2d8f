#include "core/simd/packed_matrix.h"

#include <algorithm>
#include <limits>
#include <new>

namespace som {

PackedMatrix::PackedMatrix(std::size_t cell_count, std::size_t width)
    : cell_count_(cell_count), width_(width) {
  const std::size_t size = panel_count() * kPanelSize * (width + 1);
  data_ = hwy::AllocateAligned<float>(std::max<std::size_t>(size, 1));
  if (!data_) throw std::bad_alloc();
  std::fill_n(data_.get(), size, 0.0F);
  for (std::size_t cell = cell_count; cell % kPanelSize != 0; ++cell) {
    *bias(cell) = std::numeric_limits<float>::infinity();
  }
}

PackedMatrix PackedMatrix::FromRows(const Matrix& cells) {
  constexpr std::size_t kCellsPerCacheLine = 16;
  PackedMatrix packed(cells.row_count(), cells.width());
  for (std::size_t first_cell = 0; first_cell < cells.row_count();
       first_cell += kCellsPerCacheLine) {
    const std::size_t chunk_size = std::min(kCellsPerCacheLine, cells.row_count() - first_cell);
    for (std::size_t dimension = 0; dimension < cells.width(); ++dimension) {
      float* destination = &packed.at(first_cell, dimension);
      for (std::size_t i = 0; i < chunk_size; ++i)
        destination[i] = cells[first_cell + i][dimension];
    }
  }
  return packed;
}

PackedMatrix PackedMatrix::FromColumns(const Matrix& cells) {
  PackedMatrix packed(cells.width(), cells.row_count());
  for (std::size_t first_cell = 0; first_cell < cells.width(); first_cell += kPanelSize) {
    const std::size_t chunk_size = std::min(kPanelSize, cells.width() - first_cell);
    for (std::size_t dimension = 0; dimension < cells.row_count(); ++dimension) {
      std::ranges::copy(cells[dimension].subspan(first_cell, chunk_size),
                        &packed.at(first_cell, dimension));
    }
  }
  return packed;
}

Matrix PackedMatrix::ToRows() const {
  // Dimensions are read in chunks whose cache lines stay resident.
  constexpr std::size_t kChunkSize = 64;
  Matrix rows;
  rows.Reshape(cell_count_, width_);
  for (std::size_t first_dimension = 0; first_dimension < width_; first_dimension += kChunkSize) {
    const std::size_t end = std::min(first_dimension + kChunkSize, width_);
    for (std::size_t cell = 0; cell < cell_count_; ++cell) {
      const float* values = bias(cell) + kPanelSize;
      const std::span<float> row = rows[cell];
      for (std::size_t dimension = first_dimension; dimension < end; ++dimension)
        row[dimension] = values[dimension * kPanelSize];
    }
  }
  return rows;
}

}  // namespace som
