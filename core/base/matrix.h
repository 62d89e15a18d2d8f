#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

namespace som {

// A dense row-major matrix of floats. SIMD code may read, but must ignore, up to `kPadding` floats
// past the end of any row.
class Matrix {
 public:
  static constexpr std::size_t kPadding = 16;

  Matrix() = default;
  // Zero-initialized.
  Matrix(std::size_t row_count, std::size_t width);
  Matrix(std::size_t width, std::span<const float> values);
  Matrix(const Matrix& other) : Matrix(other.width_, other.values()) {}
  Matrix(Matrix&&) noexcept = default;
  Matrix& operator=(const Matrix& other) { return *this = Matrix(other); }
  Matrix& operator=(Matrix&&) noexcept = default;
  ~Matrix() = default;

  bool operator==(const Matrix& other) const {
    return width_ == other.width_ && std::ranges::equal(values(), other.values());
  }

  std::size_t row_count() const { return row_count_; }
  std::size_t width() const { return width_; }
  std::span<float> values() { return {data(), row_count_ * width_}; }
  std::span<const float> values() const { return {data(), row_count_ * width_}; }
  std::span<float> operator[](std::size_t row) { return {data() + row * width_, width_}; }
  std::span<const float> operator[](std::size_t row) const {
    return {data() + row * width_, width_};
  }

  // Preserves the flat sequence of values; new values are uninitialized. A large matrix grows
  // without a copy, so appending rows in chunks does not double peak memory.
  void Reshape(std::size_t row_count, std::size_t width);

 private:
  struct FreeDeleter {
    void operator()(float* data) const { std::free(data); }
  };

  // Values are cache-line aligned, which doubles the throughput of full-vector loads.
  static constexpr std::size_t kAlignment = 64;
  float* data() const {
    return buffer_.get() +
           -std::bit_cast<std::uintptr_t>(buffer_.get()) % kAlignment / sizeof(float);
  }
  void GrowBuffer(std::size_t capacity);

  std::unique_ptr<float, FreeDeleter> buffer_;
  std::size_t row_count_ = 0;
  std::size_t width_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace som
