#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/base/metric.h"
#include "core/search/quantized_codebook.h"
#include "core/search/query_batch.h"

namespace som {

// The maximum k of the quantized search, which tracks too few candidates for a larger one.
inline constexpr std::size_t kMaxQuantizedK = 3;

struct QuantizedSearchStats {
  std::size_t visited_block_count = 0;  // 0 without block pruning.
  std::size_t exact_distance_count = 0;
  // Bit i: row i is outside the quantization radius, has a missing value, or has too many candidate
  // cells, and must be searched by another method.
  std::uint64_t unresolved_mask = 0;
};

// The fast first pass of a search. `metric` must be Euclidean or cosine, and `cells` must be the
// codebook that `quantized` was built from.
QuantizedSearchStats SearchQuantized(const QuantizedCodebook& quantized,
                                     std::span<const float> cells, Metric metric,
                                     const QueryBatch& batch);

}  // namespace som
