// The exact squared distance between a row and a cell. All pruning methods use it for the final
// distance, so their results are bit-identical.

#if defined(SOM_SEARCH_SQUARED_DISTANCE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SOM_SEARCH_SQUARED_DISTANCE_INL_H
#undef SOM_SEARCH_SQUARED_DISTANCE_INL_H
#else
#define SOM_SEARCH_SQUARED_DISTANCE_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>

#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {

// Returns |a - b|^2. Calls `callback(difference, i)` for each vector of a - b, at offset i.
template <typename Callback>
HWY_INLINE float ComputeSquaredDistance(const float* a, const float* b, std::size_t width,
                                        const Callback& callback) {
  const auto load_difference = [&](std::size_t i) HWY_ATTR {
    return hn::Sub(hn::LoadU(kFloatTag, a + i), hn::LoadU(kFloatTag, b + i));
  };
  const auto load_tail_difference = [&](std::size_t i) HWY_ATTR {
    return hn::IfThenElseZero(hn::FirstN(kFloatTag, width - i), load_difference(i));
  };
  const auto accumulate_square = [&](Vec difference, std::size_t i, Vec& sum) HWY_ATTR {
    callback(difference, i);
    sum = hn::MulAdd(difference, difference, sum);
  };
  const Vec zero = hn::Zero(kFloatTag);
  std::array<Vec, 4> sums = {zero, zero, zero, zero};
  std::size_t i = 0;
  if (width <= kLanes) {
    accumulate_square(load_tail_difference(0), 0, sums[0]);
    return SumLanes(sums[0]);
  }
  while (i + sums.size() * kLanes < width) {
    HWY_UNROLL(4) for (Vec& sum : sums) {
      accumulate_square(load_difference(i), i, sum);
      i += kLanes;
    }
  }
  for (; i + kLanes < width; i += kLanes) accumulate_square(load_difference(i), i, sums[0]);
  accumulate_square(load_tail_difference(i), i, sums[1]);
  return SumLanes(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

HWY_INLINE float ComputeSquaredDistance(const float* a, const float* b, std::size_t width) {
  return ComputeSquaredDistance(a, b, width, [](Vec, std::size_t) HWY_ATTR {});
}

}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
