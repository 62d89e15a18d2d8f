#include "core/search/quantized_search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/search/quantized_search.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.

#include "core/search/quantize-inl.h"
#include "core/search/query_block-inl.h"
#include "core/search/squared_distance-inl.h"
#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

constexpr float kRadius = QuantizedCodebook::kRadius;
constexpr float kMaxKeyLimit = 2e9;  // Above any sum, below the bit pattern of infinity.
constexpr std::int32_t kMaxKey = std::numeric_limits<std::int32_t>::max();
constexpr std::size_t kRunLength = CellBlocks::kMinBlockSize;
constexpr std::size_t kRunsPerStep = kLanes < 16 ? 2 : 4;
// The maximum number of cells scanned per round.
constexpr std::size_t kMaxCellsPerRound = kMaxTilePanels * kPanelSize;
static_assert(CellBlocks::kMaxBlockCount <= kMaxCellsPerRound &&
              CellBlocks::kMaxBlockSize <= kMaxCellsPerRound);
// A key is a kernel sum whose bits under this mask hold the index of its vector within the round.
constexpr std::int32_t kVectorIndexMask = kMaxCellsPerRound / kLanes - 1;

HWY_INLINE IntVec MakeKeys(IntVec sums, std::size_t index) {
  return hn::OrAnd(hn::Set(kIntTag, static_cast<std::int32_t>(index / kLanes)), sums,
                   hn::Set(kIntTag, ~kVectorIndexMask));
}

// Returns the index within the round of the smallest of `keys`, and sets its lane to kMaxKey.
HWY_INLINE std::size_t PopMinKey(IntVec& keys) {
  const IntVec min_key = hn::MinOfLanes(kIntTag, keys);
  const std::int32_t lane = std::countr_zero(MaskToBits(kIntTag, hn::Eq(keys, min_key)));
  keys = hn::IfThenElse(hn::Eq(hn::Iota(kIntTag, 0), hn::Set(kIntTag, lane)),
                        hn::Set(kIntTag, kMaxKey), keys);
  return (hn::GetLane(min_key) & kVectorIndexMask) * kLanes + lane;
}

// Kernel output: one row's two smallest keys per lane.
struct LaneTopTwo {
  template <std::size_t kVectors>
  HWY_INLINE void StoreSums(const std::array<PairProductTerm::Sum, kVectors>& sums,
                            std::size_t index) {
    IntVec new_smallest = smallest;
    IntVec new_second_smallest = second_smallest;
    HWY_UNROLL(8) for (std::size_t v = 0; v < kVectors; ++v) {
      const IntVec key = MakeKeys(PairProductTerm::ToIntVec(sums[v]), index + v * kLanes);
      new_second_smallest = hn::Min(new_second_smallest, hn::Max(new_smallest, key));
      new_smallest = hn::Min(new_smallest, key);
    }
    smallest = new_smallest;
    second_smallest = new_second_smallest;
  }

  IntVec smallest = hn::Set(kIntTag, kMaxKey);
  IntVec second_smallest = smallest;
};
using RowBlockTopTwo = std::array<LaneTopTwo, kBlockRows>;

// Kernel output: one row's sums with the block centroids, and the smallest key per lane.
struct CentroidScan {
  template <std::size_t kVectors>
  HWY_INLINE void StoreSums(const std::array<PairProductTerm::Sum, kVectors>& sums,
                            std::size_t block) {
    centroid_sums.StoreSums(sums, block);
    HWY_UNROLL(4) for (std::size_t v = 0; v < kVectors; ++v) {
      min_keys =
          hn::Min(min_keys, MakeKeys(PairProductTerm::ToIntVec(sums[v]), block + v * kLanes));
    }
  }

  IntVec min_keys = hn::Set(kIntTag, kMaxKey);
  CentroidSums centroid_sums;
};

// Kernel output: the sums of a single vector of cells.
struct SingleVectorSums {
  HWY_INLINE void StoreSums(const std::array<PairProductTerm::Sum, 1>& sums,
                            std::size_t /*index*/) {
    values = PairProductTerm::ToIntVec(sums[0]);
  }

  IntVec values;
};

class QuantizedSearch {
 public:
  QuantizedSearch(const QuantizedCodebook& quantized, std::span<const float> cells,
                  const QueryBatch& batch)
      : quantized_(quantized), cells_(cells), queries_(batch, quantized.packed_cells.width()) {
    for (std::size_t i = 0; i < batch.rows.size(); ++i) {
      float* quantized_row = queries_.values(queries_.size());
      if (QuantizeRow(batch.rows[i], quantized.center, quantized.scale, quantized_row) <=
          kRadius * kRadius) {
        queries_.Add(i);
      } else {
        stats_.unresolved_mask |= std::uint64_t{1} << i;
      }
    }
    for (std::size_t q = 0; q < queries_.size(); ++q) {
      const auto squared_norm = static_cast<float>(
          ComputeQuantizedSquaredNorm(queries_.values(q), quantized.packed_cells.width()));
      squared_norms_[q] = squared_norm * (1 - 1e-6F);
      key_limits_[q] = static_cast<std::int32_t>(kMaxKeyLimit) | kVectorIndexMask;
      min_untracked_keys_[q] = hn::Set(kIntTag, kMaxKey);
    }
  }

  void ScanAllCells() {
    queries_.ForEachBlock(quantized_.packed_cells, [&](CellTile tile, std::size_t first_query,
                                                       RowBlock block) HWY_ATTR {
      RowBlockTopTwo top_two;
      RunKernel<PairProductTerm>(block, quantized_.packed_cells, tile, top_two);
      EvaluateCandidates(first_query, block.row_count, top_two,
                         [&](std::size_t, std::size_t index) { return tile.first_cell + index; });
    });
  }

  // Scans each row's nearest block first, to get a search radius that prunes most other blocks.
  void ScanCandidateBlocks() {
    const std::size_t block_count = quantized_.block_tables.centroids.cell_count();
    for (std::size_t first_query = 0; first_query < queries_.size(); first_query += kBlockRows) {
      const RowBlock row_block = queries_.block(first_query);
      std::array<CentroidScan, kBlockRows> sums;
      RunKernel<PairProductTerm>(row_block, quantized_.block_tables.centroids,
                                 {.cell_count = block_count}, sums);
      std::array<BlockQueue, kBlockRows> queues;
      for (std::size_t r = 0; r < row_block.row_count; ++r) {
        const std::size_t nearest_block = PopMinKey(sums[r].min_keys);
        queues[r].blocks[queues[r].end++] = nearest_block;
      }
      ScanQueuedBlocks<1>(first_query, row_block.row_count, queues);
      for (std::size_t r = 0; r < row_block.row_count; ++r)
        EnqueueCandidateBlocks(first_query + r, sums[r].centroid_sums, queues[r]);
      ScanQueuedBlocks<kRunsPerStep>(first_query, row_block.row_count, queues);
      for (std::size_t r = 0; r < row_block.row_count; ++r) {
        if (!AreAllAboveLimit(first_query + r, min_untracked_keys_[first_query + r]))
          RescanQueuedBlocks(first_query + r, queues[r]);
      }
      MaybeYield();
    }
  }

  QuantizedSearchStats Finish(Metric metric) {
    for (std::size_t q = 0; q < queries_.size(); ++q) {
      if (!AreAllAboveLimit(q, min_untracked_keys_[q])) MarkUnresolved(q);
    }
    queries_.WriteResults([&](std::size_t, float squared_distance) {
      return SquaredSumToDistance(metric, squared_distance);
    });
    return stats_;
  }

 private:
  // The blocks to visit for one row. Those in [`next`, `end`) are pending.
  struct BlockQueue {
    std::size_t next = 0;
    std::size_t end = 0;
    // Followed by kRunsPerStep out-of-range sentinels.
    std::array<std::uint16_t, CellBlocks::kMaxBlockCount + kRunsPerStep> blocks;
  };

  HWY_INLINE bool AreAllAboveLimit(std::size_t q, IntVec keys) const {
    return hn::AllTrue(kIntTag, hn::Gt(keys, hn::Set(kIntTag, key_limits_[q])));
  }

  HWY_INLINE void MarkUnresolved(std::size_t q) {
    stats_.unresolved_mask |= std::uint64_t{1} << queries_.batch_index(q);
    min_untracked_keys_[q] = hn::Set(kIntTag, kMaxKey);
  }

  // A cell whose quantized distance from query `q` exceeds this radius is not among its k nearest.
  HWY_INLINE float ComputeSearchRadius(std::size_t q) {
    return std::sqrt(queries_.top_k(q).max_distance()) * distance_scale_ + quantization_error_;
  }

  HWY_INLINE void EnqueueCandidateBlocks(std::size_t q, const CentroidSums& sums,
                                         BlockQueue& queue) {
    const QuantizedCodebook::BlockTables& tables = quantized_.block_tables;
    const std::size_t block_count = tables.centroids.cell_count();
    const std::size_t nearest_block = queue.blocks[0];
    const Vec search_radius = hn::Set(kFloatTag, ComputeSearchRadius(q));
    const Vec squared_norm = hn::Set(kFloatTag, squared_norms_[q]);
    const Vec nearest_sum = hn::Set(kFloatTag, sums.values[nearest_block]);
    std::size_t end = queue.end;
    for (std::size_t first_block = 0; first_block < block_count; first_block += kPanelSize) {
      std::uint64_t candidate_mask = 0;
      for (std::size_t i = first_block; i < std::min(first_block + kPanelSize, block_count);
           i += kLanes) {
        const Vec sum = hn::Load(kFloatTag, &sums.values[i]);
        const Vec max_sum_difference =
            hn::MulSub(hn::Load(kFloatTag, &tables.centroid_distances[nearest_block][i]),
                       search_radius, hn::Load(kFloatTag, &tables.margins[nearest_block][i]));
        const Vec max_centroid_distance =
            hn::Add(hn::Load(kFloatTag, &tables.radii[0][i]), search_radius);
        const auto is_candidate =
            hn::And(hn::Le(hn::Sub(sum, nearest_sum), max_sum_difference),
                    hn::Le(hn::Add(sum, sum),
                           hn::MulSub(max_centroid_distance, max_centroid_distance, squared_norm)));
        candidate_mask |= MaskToBits(kFloatTag, is_candidate) << (i - first_block);
      }
      for (; candidate_mask != 0; candidate_mask &= candidate_mask - 1) {
        queue.blocks[end++] = first_block + std::countr_zero(candidate_mask);
      }
    }
    if (end > quantized_.max_visited_blocks) {
      MarkUnresolved(q);
      return;
    }
    queue.end = end;
    std::fill_n(&queue.blocks[end], kRunsPerStep, block_count);
  }

  // Scans the pending blocks of each queue, kRuns runs of kRunLength cells per step. The runs need
  // not be contiguous.
  template <std::size_t kRuns>
  HWY_INLINE void ScanQueuedBlocks(std::size_t first_query, std::size_t row_count,
                                   std::span<BlockQueue> queues) {
    const PackedMatrix& packed = quantized_.packed_cells;
    const std::size_t padding_run = packed.cell_count() - kRunLength;
    const int block_shift = std::countr_zero(quantized_.block_tables.block_size);
    for (bool has_pending_blocks = true; has_pending_blocks;) {
      has_pending_blocks = false;
      RowBlockTopTwo top_two;
      std::array<const std::uint16_t*, kBlockRows> round_blocks;
      const auto to_packed_index = [&](std::size_t r, std::size_t index) {
        return (std::size_t{round_blocks[r][index >> block_shift]} << block_shift) +
               (index & (quantized_.block_tables.block_size - 1));
      };
      for (std::size_t r = 0; r < row_count; ++r) {
        BlockQueue& queue = queues[r];
        const std::size_t count =
            std::min(queue.end - queue.next, kMaxCellsPerRound >> block_shift);
        round_blocks[r] = &queue.blocks[queue.next];
        LaneTopTwo row_top_two;
        for (std::size_t index = 0; index < count << block_shift; index += kRuns * kRunLength) {
          std::array<const float*, kRuns> runs;
          HWY_UNROLL(4) for (std::size_t i = 0; i < kRuns; ++i) {
            runs[i] =
                packed.bias(std::min(to_packed_index(r, index + i * kRunLength), padding_run));
          }
          ComputeBlockSums<PairProductTerm, 1, kRuns * kRunLength / kLanes>(
              queries_.values(first_query + r), 0,
              [&](std::size_t v) {
                return runs[v * kLanes / kRunLength] + v * kLanes % kRunLength;
              },
              packed.width(), index, &row_top_two);
        }
        top_two[r] = row_top_two;
        queue.next += count;
        stats_.visited_block_count += count;
        has_pending_blocks |= queue.next < queue.end;
      }
      EvaluateCandidates(first_query, row_count, top_two, to_packed_index);
    }
  }

  // Fallback for a row with several candidate cells in one lane. Clears the row's results, keeps
  // its key limit, and evaluates every cell of the queued blocks that is within the limit.
  HWY_NOINLINE void RescanQueuedBlocks(std::size_t q, const BlockQueue& queue) {
    const PackedMatrix& packed = quantized_.packed_cells;
    const std::size_t block_size = quantized_.block_tables.block_size;
    // Above this count, the lower-bound filter is faster.
    const std::size_t max_exact_distance_count =
        stats_.exact_distance_count + 16 + packed.cell_count() / 32;
    queries_.top_k(q).Clear();
    min_untracked_keys_[q] = hn::Set(kIntTag, kMaxKey);
    for (const std::size_t block : std::span(queue.blocks).first(queue.end)) {
      const std::size_t end = std::min((block + 1) * block_size, packed.cell_count());
      for (std::size_t packed_index = block * block_size; packed_index < end;
           packed_index += kLanes) {
        if (stats_.exact_distance_count > max_exact_distance_count) {
          MarkUnresolved(q);
          return;
        }
        SingleVectorSums sums;
        ComputeBlockSums<PairProductTerm, 1, 1>(
            queries_.values(q), 0, [&](std::size_t) { return packed.bias(packed_index); },
            packed.width(), 0, &sums);
        std::uint64_t candidate_mask =
            MaskToBits(kIntTag, hn::Not(hn::Gt(sums.values, hn::Set(kIntTag, key_limits_[q]))));
        for (; candidate_mask != 0; candidate_mask &= candidate_mask - 1)
          EvaluateCell(q, quantized_.cell_indices[packed_index + std::countr_zero(candidate_mask)]);
      }
    }
  }

  // Evaluates the cells with the smallest keys until all remaining keys exceed the limit. Each
  // iteration takes one cell from every row, for instruction-level parallelism.
  template <typename ToPackedIndex>
  HWY_INLINE void EvaluateCandidates(std::size_t first_query, std::size_t row_count,
                                     RowBlockTopTwo& top_two,
                                     const ToPackedIndex& to_packed_index) {
    const auto compute_pending_mask = [&]() HWY_ATTR {
      std::uint32_t mask = 0;
      for (std::size_t r = 0; r < row_count; ++r) {
        mask |= std::uint32_t{!AreAllAboveLimit(first_query + r, top_two[r].smallest)} << r;
      }
      return mask;
    };
    while (std::uint32_t pending_mask = compute_pending_mask()) {
      for (; pending_mask != 0; pending_mask &= pending_mask - 1) {
        const std::size_t r = std::countr_zero(pending_mask);
        EvaluateCell(first_query + r,
                     quantized_.cell_indices[to_packed_index(r, PopMinKey(top_two[r].smallest))]);
      }
    }
    for (std::size_t r = 0; r < row_count; ++r) {
      min_untracked_keys_[first_query + r] =
          hn::Min(min_untracked_keys_[first_query + r], top_two[r].second_smallest);
    }
  }

  HWY_INLINE void EvaluateCell(std::size_t q, std::size_t cell) {
    const float squared_distance =
        ComputeSquaredDistance(queries_.row(q), &cells_[cell * width_], width_);
    queries_.top_k(q).Push(Candidate(squared_distance, cell));
    const float search_radius = ComputeSearchRadius(q);
    const float sum =
        std::min((search_radius * search_radius - squared_norms_[q]) / 2, kMaxKeyLimit);
    key_limits_[q] = std::min(key_limits_[q], static_cast<std::int32_t>(sum) | kVectorIndexMask);
    ++stats_.exact_distance_count;
  }

  const QuantizedCodebook& quantized_;
  const std::span<const float> cells_;
  const std::size_t width_ = quantized_.center.width();
  const float relative_error_ =
      static_cast<float>(width_ + 16) * std::numeric_limits<float>::epsilon();
  const float distance_scale_ = quantized_.scale * (1 + relative_error_);
  const float quantization_error_ =
      1.02F * std::sqrt(static_cast<float>(width_)) + kRadius * relative_error_;

  QueryBuffer queries_;
  QuantizedSearchStats stats_;
  std::array<float, kBatchRows> squared_norms_;  // Slightly underestimated.
  // A cell with a larger key is not among the k nearest.
  std::array<std::int32_t, kBatchRows> key_limits_;
  // Per lane, a lower bound on the keys of the scanned cells that were not tracked as candidates.
  std::array<IntVec, kBatchRows> min_untracked_keys_;
};

QuantizedSearchStats SearchQuantizedImpl(const QuantizedCodebook& quantized,
                                         std::span<const float> cells, Metric metric,
                                         const QueryBatch& batch) {
  QuantizedSearch search(quantized, cells, batch);
  if (quantized.max_visited_blocks > 0) {
    search.ScanCandidateBlocks();
  } else {
    search.ScanAllCells();
  }
  return search.Finish(metric);
}

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(SearchQuantizedImpl);

}  // namespace

QuantizedSearchStats SearchQuantized(const QuantizedCodebook& quantized,
                                     std::span<const float> cells, Metric metric,
                                     const QueryBatch& batch) {
  return HWY_DYNAMIC_DISPATCH(SearchQuantizedImpl)(quantized, cells, metric, batch);
}

}  // namespace som
#endif
