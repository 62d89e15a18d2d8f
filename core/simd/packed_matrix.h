#pragma once

#include <hwy/aligned_allocator.h>

#include <cstddef>

#include "core/base/matrix.h"

namespace som {

// Cells in the kernel's memory layout: panels of 64 cells, each storing 64 biases followed by 64
// values per dimension. Padding cells in the last panel have an infinite bias, so searches never
// select them.
class PackedMatrix {
 public:
  static constexpr std::size_t kPanelSize = 64;

  PackedMatrix() = default;
  // Values and biases are zero-initialized.
  PackedMatrix(std::size_t cell_count, std::size_t width);
  static PackedMatrix FromRows(const Matrix& cells);
  static PackedMatrix FromColumns(const Matrix& cells);
  Matrix ToRows() const;

  std::size_t cell_count() const { return cell_count_; }
  std::size_t width() const { return width_; }
  std::size_t panel_count() const { return (cell_count_ + kPanelSize - 1) / kPanelSize; }

  // Points to the bias of `cell`. Its dimension d is at offset (d + 1) * kPanelSize.
  float* bias(std::size_t cell) { return data_.get() + GetBiasOffset(cell); }
  const float* bias(std::size_t cell) const { return data_.get() + GetBiasOffset(cell); }
  float& at(std::size_t cell, std::size_t dimension) {
    return bias(cell)[(dimension + 1) * kPanelSize];
  }
  float at(std::size_t cell, std::size_t dimension) const {
    return bias(cell)[(dimension + 1) * kPanelSize];
  }

 private:
  std::size_t GetBiasOffset(std::size_t cell) const {
    return cell / kPanelSize * kPanelSize * (width_ + 1) + cell % kPanelSize;
  }

  std::size_t cell_count_ = 0;
  std::size_t width_ = 0;
  hwy::AlignedFreeUniquePtr<float[]> data_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace som
