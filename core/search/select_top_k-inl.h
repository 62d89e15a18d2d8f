// Selects the k nearest cells of each row from kernel sums, which may be lower bounds.

#if defined(SOM_SEARCH_SELECT_TOP_K_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SOM_SEARCH_SELECT_TOP_K_INL_H
#undef SOM_SEARCH_SELECT_TOP_K_INL_H
#else
#define SOM_SEARCH_SELECT_TOP_K_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "core/search/top_k_heap.h"
#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Returns an approximation of the k-th smallest sum in `tile`.
HWY_INLINE float EstimateKthSmallest(const RowSums& sums, CellTile tile, std::size_t k) {
  Vec lanes = hn::Load(kFloatTag, sums.minima.data());
  for (std::size_t panel = 1; panel < tile.panel_count(); ++panel) {
    lanes = hn::Min(lanes, hn::Load(kFloatTag, &sums.minima[panel * kLanes]));
  }
  Vec minimum = hn::MinOfLanes(kFloatTag, lanes);
  for (std::size_t i = 1; i < std::min(k, kLanes); ++i) {
    lanes = hn::IfThenElse(hn::Gt(lanes, minimum), lanes, hn::Set(kFloatTag, kInfinity));
    minimum = hn::MinOfLanes(kFloatTag, lanes);
  }
  return hn::GetLane(minimum);
}

// A row index within the row block, and a cell index within the tile.
struct RowCellPair {
  std::uint16_t row;
  std::uint16_t cell;
};

// Appends at `end` the cells whose sum for `row` is in (`low`, `high`]. Returns the new end.
HWY_INLINE RowCellPair* AppendCellsInRange(const BlockSums& block, std::size_t row, CellTile tile,
                                           float low, float high, RowCellPair* end) {
  const RowSums& sums = block[row];
  const Vec low_vector = hn::Set(kFloatTag, low);
  const Vec high_vector = hn::Set(kFloatTag, high);
  // Bit masks keep the branches few and predictable.
  std::uint32_t panel_mask = 0;
  for (std::size_t panel = tile.panel_count(); panel-- > 0;) {
    const auto is_in_range = hn::Le(hn::Load(kFloatTag, &sums.minima[panel * kLanes]), high_vector);
    panel_mask = 2 * panel_mask + (hn::AllFalse(kFloatTag, is_in_range) ? 0 : 1);
  }
  for (; panel_mask != 0; panel_mask &= panel_mask - 1) {
    const std::size_t panel_offset = std::countr_zero(panel_mask) * kPanelSize;
    std::uint64_t cell_mask = 0;
    HWY_UNROLL(8) for (std::size_t i = 0; i < kPanelSize; i += kLanes) {
      const Vec values = hn::Load(kFloatTag, &sums.values[panel_offset + i]);
      cell_mask |=
          MaskToBits(kFloatTag, hn::And(hn::Gt(values, low_vector), hn::Le(values, high_vector)))
          << i;
    }
    cell_mask &=
        ~std::uint64_t{0} >> (kPanelSize - std::min(kPanelSize, tile.cell_count - panel_offset));
    for (; cell_mask != 0; cell_mask &= cell_mask - 1) {
      *end++ = {.row = static_cast<std::uint16_t>(row),
                .cell = static_cast<std::uint16_t>(panel_offset + std::countr_zero(cell_mask))};
    }
  }
  return end;
}

// Relates kernel sums to distances: a sum plus its row's offset is a lower bound on the distance.
// Rounding accounts for a difference of about `relative_error` times the squared norms of the row
// and the cell.
struct LowerBoundParams {
  std::span<const float> offsets;  // One per row.
  float relative_error = 0;
  // True if an exact distance costs more than a branch misprediction.
  bool is_exact_distance_expensive = false;
};

// Pushes onto `get_heap(row)` every cell that could be among the k nearest, with distance
// `compute_exact(row, cell)`. Cells with the smallest bounds are evaluated first, since they prune
// nearly all others. Each step loops over all rows of the block, so that their dependency chains
// overlap.
template <typename GetHeap, typename ComputeExact>
HWY_INLINE void SelectTopK(const BlockSums& sums, CellTile tile, LowerBoundParams bounds,
                           const GetHeap& get_heap, const ComputeExact& compute_exact) {
  const std::size_t row_count = bounds.offsets.size();
  const auto get_max_sum = [&](std::size_t row) {
    return get_heap(row).max_distance() - bounds.offsets[row];
  };
  std::array<RowCellPair, kBlockRows * kMaxTilePanels * kPanelSize> candidates;
  const auto evaluate_candidates = [&](const RowCellPair* end) HWY_ATTR {
    for (const auto [row, cell] : std::span<const RowCellPair>(candidates.data(), end)) {
      if (bounds.is_exact_distance_expensive && sums[row].values[cell] > get_max_sum(row)) continue;
      get_heap(row).Push(Candidate(compute_exact(row, cell), tile.first_cell + cell));
    }
  };

  std::array<float, kBlockRows> first_pass_limits;
  for (std::size_t row = 0; row < row_count; ++row) {
    const float kth_smallest = EstimateKthSmallest(sums[row], tile, get_heap(row).k());
    first_pass_limits[row] =
        std::min(get_max_sum(row), kth_smallest * (1 + 2 * bounds.relative_error) +
                                       5 * bounds.relative_error * bounds.offsets[row]);
  }
  RowCellPair* end = candidates.data();
  for (std::size_t row = 0; row < row_count; ++row) {
    end = AppendCellsInRange(sums, row, tile, -kInfinity, first_pass_limits[row], end);
  }
  evaluate_candidates(end);

  end = candidates.data();
  for (std::size_t row = 0; row < row_count; ++row) {
    if (get_max_sum(row) <= first_pass_limits[row]) continue;
    end = AppendCellsInRange(sums, row, tile, first_pass_limits[row], get_max_sum(row), end);
  }
  evaluate_candidates(end);
}

}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
