#if defined(SOM_SEARCH_QUERY_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SOM_SEARCH_QUERY_BLOCK_INL_H
#undef SOM_SEARCH_QUERY_BLOCK_INL_H
#else
#define SOM_SEARCH_QUERY_BLOCK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "core/base/matrix.h"
#include "core/base/parallel.h"
#include "core/search/query_batch.h"
#include "core/search/top_k_heap.h"
#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {

// The rows of a batch that one search method handles, encoded for its kernel term, and their top-k
// heaps.
class QueryBuffer {
 public:
  QueryBuffer(const QueryBatch& batch, std::size_t width)
      : batch_(batch), candidates_(batch.rows.size() * batch.k) {
    values_.Reshape(batch.rows.size(), width);
  }

  std::size_t size() const { return size_; }
  // Appends row `index` of the batch as the next query.
  void Add(std::size_t index) { batch_indices_[size_++] = index; }
  std::size_t batch_index(std::size_t query) const { return batch_indices_[query]; }
  float* values(std::size_t query) { return values_[query].data(); }
  RowBlock block(std::size_t first_query) {
    return {.values = values(first_query),
            .stride = values_.width(),
            .row_count = std::min(kBlockRows, size_ - first_query)};
  }
  const float* row(std::size_t query) const { return batch_.rows[batch_indices_[query]]; }
  TopKHeap top_k(std::size_t query) {
    return TopKHeap(std::span(candidates_).subspan(query * batch_.k, batch_.k));
  }

  // Calls `visit_block(tile, first_query, block)` for every tile of cells and every block of
  // queries.
  template <typename VisitBlock>
  HWY_INLINE void ForEachBlock(const PackedMatrix& packed, const VisitBlock& visit_block) {
    // Adjacent tiles are similar, so a strided order finds a near cell, and a tight bound, earlier.
    const CellTiling tiling(packed);
    std::size_t stride = 1 + tiling.size() * 5 / 8;
    while (std::gcd(stride, tiling.size()) != 1) ++stride;
    for (std::size_t i = 0; i < tiling.size(); ++i) {
      const CellTile tile = tiling[i * stride % tiling.size()];
      for (std::size_t first_query = 0; first_query < size_; first_query += kBlockRows) {
        visit_block(tile, first_query, block(first_query));
        MaybeYield();
      }
    }
  }

  // Writes the results to the batch. `to_distance(query, sum)` converts a kernel sum to a distance.
  template <typename ToDistance>
  HWY_INLINE void WriteResults(const ToDistance& to_distance) {
    for (std::size_t query = 0; query < size_; ++query) {
      std::size_t output_index = batch_indices_[query] * batch_.k;
      for (const Candidate candidate : top_k(query).SortAscending()) {
        batch_.cells[output_index] = candidate.cell();
        batch_.distances[output_index++] = to_distance(query, candidate.distance());
      }
    }
  }

 private:
  const QueryBatch& batch_;
  Matrix values_;
  std::vector<Candidate> candidates_;
  std::array<std::size_t, kBatchRows> batch_indices_;
  std::size_t size_ = 0;
};

}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
