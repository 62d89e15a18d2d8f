#include "core/search/lower_bound_filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/search/lower_bound_filter.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.

#include "core/search/query_block-inl.h"
#include "core/search/select_top_k-inl.h"
#include "core/search/squared_distance-inl.h"
#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

// Writes `row` minus the filter's center to `out`, and returns the squared norm of the result.
HWY_INLINE float CenterRow(const LowerBoundFilter& filter, const float* row, float* out) {
  return ComputeSquaredDistance(row, filter.center[0].data(), filter.center.width(),
                                [&](Vec difference, std::size_t i)
                                    HWY_ATTR { hn::StoreU(difference, kFloatTag, out + i); });
}

// Writes the sketches of `centered` to `out` in row-major order.
void ComputeSketches(const LowerBoundFilter& filter, RowBlock centered, const float* squared_norms,
                     BlockSums& sums, float* out) {
  const std::size_t axis_count = filter.axes.cell_count();
  RunKernel<ProductTerm>(centered, filter.axes, {.cell_count = axis_count}, sums);
  for (std::size_t r = 0; r < centered.row_count; ++r, out += axis_count + 1) {
    Vec projection_squared_norm = hn::Zero(kFloatTag);
    for (std::size_t i = 0; i < axis_count; i += kLanes) {
      const Vec projection = hn::IfThenElseZero(hn::FirstN(kFloatTag, axis_count - i),
                                                hn::Load(kFloatTag, &sums[r].values[i]));
      hn::StoreU(projection, kFloatTag, out + i);
      projection_squared_norm = hn::MulAdd(projection, projection, projection_squared_norm);
    }
    // Overestimating the residual keeps the lower bound valid despite rounding error.
    out[axis_count] = std::sqrt(std::max(
        0.0F, squared_norms[r] * (1 + filter.relative_error) - SumLanes(projection_squared_norm)));
  }
}

// Encodes `count` rows as centered rows or, if the filter has axes, as sketches. Writes them to
// `out` in row-major order, and their squared norms to `squared_norms`. Omits row i if
// `accept_row(i, squared_norm)` returns false.
template <typename GetRow, typename AcceptRow>
HWY_INLINE void EncodeRows(const LowerBoundFilter& filter, std::size_t count, const GetRow& get_row,
                           const AcceptRow& accept_row, float* out, float* squared_norms) {
  const std::size_t width = filter.center.width();
  const std::size_t axis_count = filter.axes.cell_count();
  Matrix scratch;
  if (axis_count > 0) scratch.Reshape(std::min(count, kBlockRows), width);
  BlockSums sums;
  for (std::size_t i = 0; i < count;) {
    float* centered = axis_count > 0 ? scratch[0].data() : out;
    std::size_t block_row_count = 0;
    for (; i < count && block_row_count < kBlockRows; ++i) {
      squared_norms[block_row_count] =
          CenterRow(filter, get_row(i), centered + block_row_count * width);
      if (accept_row(i, squared_norms[block_row_count])) ++block_row_count;
    }
    if (axis_count > 0) {
      ComputeSketches(filter, {.values = centered, .stride = width, .row_count = block_row_count},
                      squared_norms, sums, out);
    }
    out += block_row_count * (axis_count > 0 ? axis_count + 1 : width);
    squared_norms += block_row_count;
  }
}

// Encodes one panel of `cells` into `filter.cells`.
void EncodePanel(const Matrix& cells, std::size_t panel, LowerBoundFilter& filter) {
  const std::size_t first_cell = panel * kPanelSize;
  Matrix encoded;
  encoded.Reshape(std::min(kPanelSize, cells.row_count() - first_cell), filter.cells.width());
  std::array<float, kPanelSize> squared_norms;
  EncodeRows(
      filter, encoded.row_count(), [&](std::size_t i) { return cells[first_cell + i].data(); },
      [](std::size_t, float) { return true; }, encoded[0].data(), squared_norms.data());
  for (std::size_t i = 0; i < encoded.row_count(); ++i) {
    *filter.cells.bias(first_cell + i) = squared_norms[i] * (1 - filter.relative_error);
  }
  for (std::size_t dimension = 0; dimension < encoded.width(); ++dimension) {
    float* destination = &filter.cells.at(first_cell, dimension);
    for (std::size_t i = 0; i < encoded.row_count(); ++i)
      destination[i] = -2 * encoded[i][dimension];
  }
}

FilterSearchStats SearchWithFilterImpl(const LowerBoundFilter& filter, std::span<const float> cells,
                                       Metric metric, const QueryBatch& batch,
                                       std::uint64_t row_mask) {
  const std::size_t width = filter.center.width();
  FilterSearchStats stats;
  std::array<std::uint8_t, kBatchRows> batch_indices;
  std::size_t count = 0;
  for (row_mask &= (std::uint64_t{1} << batch.rows.size()) - 1; row_mask != 0;
       row_mask &= row_mask - 1) {
    batch_indices[count++] = std::countr_zero(row_mask);
  }
  QueryBuffer queries(batch, filter.cells.width());
  std::array<float, kBatchRows> squared_norms;
  const auto accept_row = [&](std::size_t i, float squared_norm) HWY_ATTR {
    if (std::isnan(squared_norm)) {
      stats.skipped_mask |= std::uint64_t{1} << batch_indices[i];
      return false;
    }
    queries.Add(batch_indices[i]);
    return true;
  };
  EncodeRows(
      filter, count, [&](std::size_t i) { return batch.rows[batch_indices[i]]; }, accept_row,
      queries.values(0), squared_norms.data());

  // Products below the smallest normal float may underflow, which `relative_error` does not cover.
  const float underflow_error = static_cast<float>(width + 16) * std::numeric_limits<float>::min();
  for (float& squared_norm : std::span(squared_norms).first(queries.size())) {
    squared_norm = squared_norm * (1 - filter.relative_error) - underflow_error;
  }

  BlockSums sums;
  queries.ForEachBlock(
      filter.cells, [&](CellTile tile, std::size_t first_query, RowBlock block) HWY_ATTR {
        RunKernel<ProductTerm>(block, filter.cells, tile, sums);
        const LowerBoundParams bounds{
            .offsets = std::span(squared_norms).subspan(first_query, block.row_count),
            .relative_error = filter.relative_error,
            .is_exact_distance_expensive = width > 4 * kLanes};
        SelectTopK(
            sums, tile, bounds, [&](std::size_t row) { return queries.top_k(first_query + row); },
            [&](std::size_t row, std::size_t cell) HWY_ATTR {
              ++stats.exact_distance_count;
              return ComputeSquaredDistance(queries.row(first_query + row),
                                            &cells[(tile.first_cell + cell) * width], width);
            });
      });
  queries.WriteResults([&](std::size_t, float squared_distance) {
    return SquaredSumToDistance(metric, squared_distance);
  });
  return stats;
}

std::size_t GetVectorLaneCountImpl() { return kLanes; }

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(EncodePanel);
HWY_EXPORT(SearchWithFilterImpl);
HWY_EXPORT(GetVectorLaneCountImpl);

}  // namespace

LowerBoundFilter MakeLowerBoundFilter(const Matrix& cells, const Matrix& center,
                                      const Matrix& axes) {
  LowerBoundFilter filter{
      .center = center,
      .axes = PackedMatrix::FromRows(axes),
      .cells = PackedMatrix(cells.row_count(),
                            axes.row_count() > 0 ? axes.row_count() + 1 : cells.width()),
      .relative_error =
          static_cast<float>(cells.width() + 16) * std::numeric_limits<float>::epsilon()};
  ParallelFor(filter.cells.panel_count(), PackedMatrix::kPanelSize * cells.width() * 2,
              [&](std::size_t begin, std::size_t end) {
                for (std::size_t panel = begin; panel < end; ++panel) {
                  HWY_DYNAMIC_DISPATCH(EncodePanel)(cells, panel, filter);
                }
              });
  return filter;
}

FilterSearchStats SearchWithFilter(const LowerBoundFilter& filter, std::span<const float> cells,
                                   Metric metric, const QueryBatch& batch, std::uint64_t row_mask) {
  return HWY_DYNAMIC_DISPATCH(SearchWithFilterImpl)(filter, cells, metric, batch, row_mask);
}

std::size_t GetVectorLaneCount() { return HWY_DYNAMIC_DISPATCH(GetVectorLaneCountImpl)(); }

}  // namespace som
#endif
