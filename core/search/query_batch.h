#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace som {

// Rows per search batch. The rows of a batch reuse each tile of cells while it is in cache.
inline constexpr std::size_t kBatchRows = 48;
inline constexpr std::uint64_t kAllRowsMask = ~std::uint64_t{0};

// Query rows, and output buffers (row count x k) for their nearest cells and distances.
struct QueryBatch {
  std::span<const float* const> rows;  // At most kBatchRows rows of a Matrix.
  std::size_t k = 1;
  std::int32_t* cells = nullptr;
  float* distances = nullptr;
};

}  // namespace som
