#include "core/search/brute_force_search.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/search/brute_force_search.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.

#include "core/search/query_block-inl.h"
#include "core/search/select_top_k-inl.h"
#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

// Replaces the squared cell norms in `sums` with 2 - 2 * cosine, given the dot `products`.
void ConvertToCosineSums(const RowSums& products, CellTile tile, RowSums& sums) {
  const Vec one = hn::Set(kFloatTag, 1);
  const Vec two = hn::Set(kFloatTag, 2);
  for (std::size_t cell = 0; cell < tile.cell_count; cell += kLanes) {
    const Vec product = hn::Load(kFloatTag, &products.values[cell]);
    const Vec norm = hn::Sqrt(hn::Load(kFloatTag, &sums.values[cell]));
    const Vec cosine =
        hn::IfThenElseZero(hn::Gt(norm, hn::Zero(kFloatTag)), hn::Div(product, norm));
    const Vec value = hn::IfThenElse(hn::FirstN(kFloatTag, tile.cell_count - cell),
                                     hn::Mul(two, hn::Sub(one, hn::Min(cosine, one))),
                                     hn::Set(kFloatTag, kInfinity));
    float* minima = &sums.minima[cell / kPanelSize * kLanes];
    hn::Store(value, kFloatTag, &sums.values[cell]);
    hn::Store(cell % kPanelSize == 0 ? value : hn::Min(value, hn::Load(kFloatTag, minima)),
              kFloatTag, minima);
  }
}

// Computes 2 - 2 * cosine for rows with missing values. A cell restricted to the non-missing
// dimensions is not a unit vector, so its norm is also computed, as its distance from a zero row
// with the same presence mask.
void RunMaskedCosineKernel(RowBlock block, const PackedMatrix& cells, CellTile tile,
                           BlockSums& sums) {
  BlockSums products;
  RunKernel<ProductTerm>(block, cells, tile, products);
  Matrix zeros(block.row_count, block.stride);
  for (std::size_t r = 0; r < block.row_count; ++r) {
    std::copy_n(block.values + r * block.stride + cells.width(), cells.width(),
                &zeros[r][cells.width()]);
  }
  block.values = zeros[0].data();
  RunKernel<SquaredDifferenceTerm>(block, cells, tile, sums);
  for (std::size_t r = 0; r < block.row_count; ++r) ConvertToCosineSums(products[r], tile, sums[r]);
}

void SearchBruteForceImpl(const PackedMatrix& cells, Metric metric, const QueryBatch& batch,
                          std::uint64_t row_mask) {
  QueryBuffer queries(batch, 2 * cells.width());
  std::array<float, kBatchRows> missing_corrections;  // Width / non-missing value count.
  bool has_missing_values = false;
  for (std::size_t i = 0; i < batch.rows.size(); ++i) {
    if ((row_mask >> i & 1U) == 0) continue;
    const std::size_t present_count =
        SplitValuesAndMask({batch.rows[i], cells.width()}, queries.values(queries.size()));
    has_missing_values |= present_count < cells.width();
    missing_corrections[queries.size()] =
        static_cast<float>(cells.width()) / static_cast<float>(present_count);
    queries.Add(i);
  }

  BlockSums sums;
  queries.ForEachBlock(cells, [&](CellTile tile, std::size_t first_query, RowBlock block) HWY_ATTR {
    if (metric == Metric::kManhattan) {
      RunKernel<AbsoluteDifferenceTerm>(block, cells, tile, sums);
    } else if (metric == Metric::kCosine && has_missing_values) {
      RunMaskedCosineKernel(block, cells, tile, sums);
    } else {
      RunKernel<SquaredDifferenceTerm>(block, cells, tile, sums);
    }
    constexpr std::array<float, kBlockRows> kNoOffsets{};
    SelectTopK(
        sums, tile, {.offsets = std::span(kNoOffsets).first(block.row_count)},
        [&](std::size_t row) { return queries.top_k(first_query + row); },
        [&](std::size_t row, std::size_t cell) { return sums[row].values[cell]; });
  });
  queries.WriteResults([&](std::size_t query, float sum) {
    const float corrected_sum = metric == Metric::kCosine ? sum : sum * missing_corrections[query];
    return metric == Metric::kManhattan ? corrected_sum
                                        : SquaredSumToDistance(metric, corrected_sum);
  });
}

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(SearchBruteForceImpl);

}  // namespace

void SearchBruteForce(const PackedMatrix& cells, Metric metric, const QueryBatch& batch,
                      std::uint64_t row_mask) {
  HWY_DYNAMIC_DISPATCH(SearchBruteForceImpl)(cells, metric, batch, row_mask);
}

}  // namespace som
#endif
