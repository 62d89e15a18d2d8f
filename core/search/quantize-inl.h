// Quantization of rows to 16-bit integers, and the kernel term for quantized rows.

#if defined(SOM_SEARCH_QUANTIZE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SOM_SEARCH_QUANTIZE_INL_H
#undef SOM_SEARCH_QUANTIZE_INL_H
#else
#define SOM_SEARCH_QUANTIZE_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/base/matrix.h"
#include "core/search/cell_blocks.h"
#include "core/search/squared_distance-inl.h"
#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<FloatTag>;
using IntVec = hn::Vec<IntTag>;
inline constexpr IntTag kIntTag;

// Integer dot product. Each float lane holds the bits of two int16 values or of one int32 bias.
struct PairProductTerm {
  // With IntVec accumulators, GCC keeps two copies (as two vector types) and spills registers.
  using Sum [[gnu::vector_size(sizeof(IntVec))]] = std::int32_t;
  static constexpr bool kUsesPresenceMask = false;
  static HWY_INLINE Sum Add(Sum sum, Vec x, Vec /*present*/, Vec w) {
    constexpr hn::Repartition<std::int16_t, FloatTag> kInt16Tag;
    IntVec odd = hn::Zero(kIntTag);
    const IntVec even = hn::ReorderWidenMulAccumulate(
        kIntTag, hn::BitCast(kInt16Tag, x), hn::BitCast(kInt16Tag, w), hn::Zero(kIntTag), odd);
    return sum + __builtin_bit_cast(Sum, hn::RearrangeToOddPlusEven(even, odd));
  }
  static HWY_INLINE IntVec ToIntVec(Sum sum) { return __builtin_bit_cast(IntVec, sum); }
};

// Kernel output: one row's sums with the block centroids.
struct CentroidSums {
  template <std::size_t kVectors>
  HWY_INLINE void StoreSums(const std::array<PairProductTerm::Sum, kVectors>& sums,
                            std::size_t block) {
    HWY_UNROLL(4) for (std::size_t v = 0; v < kVectors; ++v) {
      hn::Store(hn::ConvertTo(kFloatTag, PairProductTerm::ToIntVec(sums[v])), kFloatTag,
                &values[block + v * kLanes]);
    }
  }

  alignas(64) std::array<float, CellBlocks::kMaxBlockCount> values;
};

// Writes (`row` - `center`) * `scale` to `out` as int16 values, followed by up to kLanes zeros.
// Returns the squared norm before rounding.
HWY_INLINE float QuantizeRow(const float* row, const Matrix& center, float scale, float* out) {
  constexpr hn::Rebind<std::int16_t, FloatTag> kHalfInt16Tag;
  const float squared_norm = ComputeSquaredDistance(
      row, center[0].data(), center.width(), [&](Vec difference, std::size_t i) HWY_ATTR {
        const auto quantized = hn::DemoteTo(
            kHalfInt16Tag, hn::NearestInt(hn::Mul(difference, hn::Set(kFloatTag, scale))));
        hwy::CopyBytes<kLanes * sizeof(std::int16_t)>(&quantized, out + i / 2);
      });
  return squared_norm * scale * scale;
}

// Returns the exact squared norm of a quantized row.
HWY_INLINE std::int32_t ComputeQuantizedSquaredNorm(const float* pairs, std::size_t pair_count) {
  PairProductTerm::Sum sum{};
  for (std::size_t i = 0; i < pair_count; i += kLanes) {
    const Vec x =
        hn::IfThenElseZero(hn::FirstN(kFloatTag, pair_count - i), hn::LoadU(kFloatTag, pairs + i));
    sum = PairProductTerm::Add(sum, x, x, x);
  }
  return hn::GetLane(hn::SumOfLanes(kIntTag, PairProductTerm::ToIntVec(sum)));
}

}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
