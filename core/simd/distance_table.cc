#include "core/simd/distance_table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/distance_table.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.

#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

// Writes the kernel sums of `all_rows`, which may exceed kBlockRows, to `out` in row-major order.
template <typename Term>
void ComputeSumTable(RowBlock all_rows, const PackedMatrix& cells, float* out) {
  const CellTiling tiling(cells);
  BlockSums sums;
  for (std::size_t i = 0; i < tiling.size(); ++i) {
    for (std::size_t first_row = 0; first_row < all_rows.row_count; first_row += kBlockRows) {
      const RowBlock block{.values = all_rows.values + first_row * all_rows.stride,
                           .stride = all_rows.stride,
                           .row_count = std::min(kBlockRows, all_rows.row_count - first_row)};
      RunKernel<Term>(block, cells, tiling[i], sums);
      for (std::size_t r = 0; r < block.row_count; ++r) {
        std::copy_n(sums[r].values.begin(), tiling[i].cell_count,
                    out + (first_row + r) * cells.cell_count() + tiling[i].first_cell);
      }
    }
  }
}

void ComputeDotProductsImpl(const Matrix& rows, std::size_t begin, std::size_t end,
                            const PackedMatrix& cells, Matrix& out) {
  ComputeSumTable<ProductTerm>(
      {.values = rows[begin].data(), .stride = rows.width(), .row_count = end - begin}, cells,
      out[begin].data());
}

void FillDistancesImpl(const Matrix& rows, std::size_t first_row, const PackedMatrix& cells,
                       Metric metric, Matrix& out) {
  Matrix masked_rows;
  masked_rows.Reshape(out.row_count(), 2 * rows.width());
  for (std::size_t r = 0; r < out.row_count(); ++r)
    SplitValuesAndMask(rows[first_row + r], masked_rows[r].data());
  const RowBlock all_rows{.values = masked_rows[0].data(),
                          .stride = masked_rows.width(),
                          .row_count = masked_rows.row_count()};
  if (metric == Metric::kManhattan) {
    ComputeSumTable<AbsoluteDifferenceTerm>(all_rows, cells, out[0].data());
    return;
  }
  ComputeSumTable<SquaredDifferenceTerm>(all_rows, cells, out[0].data());
  for (float& value : out.values()) value = SquaredSumToDistance(metric, value);
}

// Returns the sum of `term(distance, weight)` over all distances <= `threshold`.
template <typename Term>
HWY_INLINE float SumUpToThreshold(std::span<const float> distances, std::span<const float> weights,
                                  float threshold, const Term& term) {
  const auto compute_terms = [&](std::size_t i) HWY_ATTR {
    const Vec distance = hn::LoadU(kFloatTag, &distances[i]);
    return hn::IfThenElseZero(hn::Le(distance, hn::Set(kFloatTag, threshold)),
                              term(distance, hn::LoadU(kFloatTag, &weights[i])));
  };
  Vec even = hn::Zero(kFloatTag);
  Vec odd = even;
  std::size_t i = 0;
  for (; i + 2 * kLanes <= distances.size(); i += 2 * kLanes) {
    even = hn::Add(even, compute_terms(i));
    odd = hn::Add(odd, compute_terms(i + kLanes));
  }
  for (; i < distances.size(); i += kLanes) {
    odd = hn::Add(
        odd, hn::IfThenElseZero(hn::FirstN(kFloatTag, distances.size() - i), compute_terms(i)));
  }
  return SumLanes(hn::Add(even, odd));
}

float ComputeRmsOfSmallestImpl(std::span<const float> distances, std::span<const float> weights,
                               float target_weight) {
  const auto sum_weights_up_to = [&](float threshold) HWY_ATTR {
    return SumUpToThreshold(distances, weights, threshold,
                            [](Vec, Vec weight) HWY_ATTR { return weight; });
  };
  // Binary search on the float's bits for the threshold that reaches `target_weight`. This is
  // faster than sorting.
  std::uint32_t bits = 0;
  for (std::uint32_t bit = 1U << 30U; bit >= 1U << 6U; bit /= 2) {
    if (sum_weights_up_to(std::bit_cast<float>(bits | bit)) < target_weight) bits |= bit;
  }
  const auto threshold = std::bit_cast<float>(bits);
  if (threshold < 1e-30F) return 0;
  // Distances are divided by `threshold` so that their squares cannot overflow.
  const float squared_sum =
      SumUpToThreshold(distances, weights, threshold, [&](Vec distance, Vec weight) HWY_ATTR {
        const Vec ratio = hn::Mul(distance, hn::Set(kFloatTag, 1 / threshold));
        return hn::Mul(hn::Mul(ratio, ratio), weight);
      });
  return threshold *
         std::sqrt((squared_sum + (target_weight - sum_weights_up_to(threshold))) / target_weight);
}

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(ComputeDotProductsImpl);
HWY_EXPORT(FillDistancesImpl);
HWY_EXPORT(ComputeRmsOfSmallestImpl);

}  // namespace

Matrix ComputeDotProducts(const Matrix& rows, const PackedMatrix& cells) {
  constexpr std::size_t kRowsPerItem = 12;  // A multiple of kBlockRows, so tasks get full blocks.
  Matrix out;
  out.Reshape(rows.row_count(), cells.cell_count());
  ParallelFor((rows.row_count() + kRowsPerItem - 1) / kRowsPerItem,
              kRowsPerItem * cells.cell_count() * cells.width() / 32,
              [&](std::size_t begin, std::size_t end) {
                HWY_DYNAMIC_DISPATCH(ComputeDotProductsImpl)
                (rows, begin * kRowsPerItem, std::min(end * kRowsPerItem, rows.row_count()), cells,
                 out);
              });
  return out;
}

void FillDistances(const Matrix& rows, std::size_t first_row, const PackedMatrix& cells,
                   Metric metric, Matrix& out) {
  HWY_DYNAMIC_DISPATCH(FillDistancesImpl)(rows, first_row, cells, metric, out);
}

float ComputeRmsOfSmallest(std::span<const float> distances, std::span<const float> weights,
                           float target_weight) {
  return HWY_DYNAMIC_DISPATCH(ComputeRmsOfSmallestImpl)(distances, weights, target_weight);
}

}  // namespace som
#endif
