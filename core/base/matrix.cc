#include "core/base/matrix.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <tuple>

namespace som {

Matrix::Matrix(std::size_t row_count, std::size_t width) {
  Reshape(row_count, width);
  std::ranges::fill(values(), 0.0F);
}

Matrix::Matrix(std::size_t width, std::span<const float> values) {
  Reshape(width == 0 ? 0 : values.size() / width, width);
  std::ranges::copy(values.first(row_count_ * width_), data());
}

void Matrix::Reshape(std::size_t row_count, std::size_t width) {
  const std::size_t required_capacity = row_count * width + kPadding;
  if (required_capacity > capacity_ || !buffer_)
    GrowBuffer(std::max(required_capacity, capacity_ + capacity_ / 4));
  row_count_ = row_count;
  width_ = width;
  std::fill_n(data() + row_count * width, kPadding, 0.0F);
}

// realloc remaps a large buffer instead of copying it, and untouched pages use no physical memory.
void Matrix::GrowBuffer(std::size_t capacity) {
  const std::size_t value_count = buffer_ ? row_count_ * width_ : 0;
  const std::size_t old_offset = data() - buffer_.get();
  auto* new_buffer =
      static_cast<float*>(std::realloc(buffer_.get(), capacity * sizeof(float) + kAlignment));
  if (new_buffer == nullptr) throw std::bad_alloc();
  std::ignore = buffer_.release();
  buffer_.reset(new_buffer);
  capacity_ = capacity;
  if (data() != new_buffer + old_offset)
    std::memmove(data(), new_buffer + old_offset, value_count * sizeof(float));
}

}  // namespace som
