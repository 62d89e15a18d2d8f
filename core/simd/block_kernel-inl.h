// The register-blocked kernel that searches, projections and distance tables all use: for a block
// of rows and a tile of cells, it sums a term over all dimensions. Highway compiles it once per
// target.

#if defined(SOM_SIMD_BLOCK_KERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SOM_SIMD_BLOCK_KERNEL_INL_H
#undef SOM_SIMD_BLOCK_KERNEL_INL_H
#else
#define SOM_SIMD_BLOCK_KERNEL_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/simd/packed_matrix.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using Vec = hn::Vec<FloatTag>;

inline constexpr FloatTag kFloatTag;
inline constexpr std::size_t kLanes = HWY_LANES(float);
inline constexpr std::size_t kPanelSize = PackedMatrix::kPanelSize;
// The kBlockRows x kBlockVectors accumulators occupy three quarters of the vector registers.
inline constexpr std::size_t kBlockRows = 6;
inline constexpr std::size_t kBlockVectors = kLanes == 16 ? 4 : 2;
inline constexpr std::size_t kMaxTilePanels = 16;

// A term accumulates a row value `x` and a vector of cell values `w`. If `kUsesPresenceMask` is
// set, `present` is 1 for a non-missing value, and both `present` and `x` are 0 for a missing one.
struct ProductTerm {
  using Sum = Vec;
  static constexpr bool kUsesPresenceMask = false;
  static HWY_INLINE Vec Add(Vec sum, Vec x, Vec /*present*/, Vec w) {
    return hn::MulAdd(x, w, sum);
  }
};

struct SquaredDifferenceTerm {
  using Sum = Vec;
  static constexpr bool kUsesPresenceMask = true;
  static HWY_INLINE Vec Add(Vec sum, Vec x, Vec present, Vec w) {
    const Vec difference = hn::NegMulAdd(present, w, x);
    return hn::MulAdd(difference, difference, sum);
  }
};

struct AbsoluteDifferenceTerm {
  using Sum = Vec;
  static constexpr bool kUsesPresenceMask = true;
  static HWY_INLINE Vec Add(Vec sum, Vec x, Vec present, Vec w) {
    return hn::Add(sum, hn::Abs(hn::NegMulAdd(present, w, x)));
  }
};

// A contiguous, panel-aligned range of cells that fits in the L2 cache.
struct CellTile {
  std::size_t first_cell = 0;
  std::size_t cell_count = 0;

  std::size_t panel_count() const { return (cell_count + kPanelSize - 1) / kPanelSize; }
};

// Partitions the cells of a PackedMatrix into tiles.
class CellTiling {
 public:
  explicit CellTiling(const PackedMatrix& packed)
      : cell_count_(packed.cell_count()),
        tile_size_(kPanelSize * std::clamp<std::size_t>(1600 / packed.width(), 1, kMaxTilePanels)) {
  }

  std::size_t size() const { return (cell_count_ + tile_size_ - 1) / tile_size_; }
  CellTile operator[](std::size_t i) const {
    return {.first_cell = i * tile_size_,
            .cell_count = std::min(tile_size_, cell_count_ - i * tile_size_)};
  }

 private:
  std::size_t cell_count_;
  std::size_t tile_size_;
};

// Kernel output for one row and one tile: the sum per cell, and the minimum per panel and lane.
struct alignas(64) RowSums {
  template <std::size_t kVectors>
  HWY_INLINE void StoreSums(const std::array<Vec, kVectors>& sums, std::size_t cell) {
    const bool is_panel_start = kBlockVectors * kLanes == kPanelSize || cell % kPanelSize == 0;
    float* panel_minima = &minima[cell / kPanelSize * kLanes];
    Vec minimum = is_panel_start ? sums[0] : hn::Min(sums[0], hn::Load(kFloatTag, panel_minima));
    HWY_UNROLL(4) for (std::size_t v = 0; v < kVectors; ++v) {
      hn::Store(sums[v], kFloatTag, &values[cell + v * kLanes]);
      if (v > 0) minimum = hn::Min(minimum, sums[v]);
    }
    hn::Store(minimum, kFloatTag, panel_minima);
  }

  std::array<float, kMaxTilePanels * kPanelSize> values;
  // The extra vector offsets consecutive rows to avoid cache set conflicts.
  std::array<float, (kMaxTilePanels + 1) * kLanes> minima;
};
using BlockSums = std::array<RowSums, kBlockRows>;

// Up to kBlockRows rows. For a term with `kUsesPresenceMask`, each row is followed by its mask.
struct RowBlock {
  const float* values = nullptr;
  std::size_t stride = 0;
  std::size_t row_count = 0;
};

// Writes `row` to `out` with NaN replaced by 0, followed by its presence mask. Returns the number
// of non-missing values. `out` must have capacity for 2 * row.size() + kLanes floats.
HWY_INLINE std::size_t SplitValuesAndMask(std::span<const float> row, float* out) {
  std::size_t present_count = 0;
  for (std::size_t i = 0; i < row.size(); i += kLanes) {
    const Vec x = hn::LoadU(kFloatTag, &row[i]);
    hn::StoreU(hn::IfThenZeroElse(hn::IsNaN(x), x), kFloatTag, out + i);
  }
  for (std::size_t i = 0; i < row.size(); i += kLanes) {
    const auto is_present =
        hn::AndNot(hn::IsNaN(hn::LoadU(kFloatTag, &row[i])), hn::FirstN(kFloatTag, row.size() - i));
    hn::StoreU(hn::IfThenElseZero(is_present, hn::Set(kFloatTag, 1)), kFloatTag,
               out + row.size() + i);
    present_count += hn::CountTrue(kFloatTag, is_present);
  }
  return present_count;
}

// Computes the sums of kRows rows with kVectors vectors of cells, in registers. `get_bias(v)`
// returns the bias pointer of vector `v` in a PackedMatrix. `cell` is the index of the first cell,
// as passed to `Output::StoreSums`.
template <typename Term, std::size_t kRows, std::size_t kVectors, typename GetBias, typename Output>
HWY_INLINE void ComputeBlockSums(const float* rows, std::size_t stride, const GetBias& get_bias,
                                 std::size_t width, std::size_t cell, Output* out) {
  using Sum = Term::Sum;
  std::array<std::array<Sum, kVectors>, kRows> sums;
  HWY_UNROLL(8) for (auto& row_sums : sums) {
    HWY_UNROLL(16) for (std::size_t v = 0; v < kVectors; ++v) {
      row_sums[v] = __builtin_bit_cast(Sum, hn::Load(kFloatTag, get_bias(v)));
    }
  }
  std::size_t dimension = 0;
  do {
    const std::size_t offset = (dimension + 1) * kPanelSize;
    HWY_UNROLL(8) for (std::size_t r = 0; r < kRows; ++r) {
      const float* row = rows + r * stride;
      const Vec x = hn::Set(kFloatTag, row[dimension]);
      const Vec present = Term::kUsesPresenceMask ? hn::Set(kFloatTag, row[width + dimension]) : x;
      HWY_UNROLL(16) for (std::size_t v = 0; v < kVectors; ++v) {
        sums[r][v] = Term::Add(sums[r][v], x, present, hn::Load(kFloatTag, get_bias(v) + offset));
      }
    }
  } while (++dimension < width);

  HWY_UNROLL(8) for (std::size_t r = 0; r < kRows; ++r) out[r].StoreSums(sums[r], cell);
}

// Processes `tile` in blocks of kVectors vectors, and the remainder in narrower blocks.
template <typename Term, std::size_t kRows, std::size_t kVectors = kBlockVectors, typename Output>
HWY_NOINLINE void ComputeTileSums(const float* rows, std::size_t stride, const PackedMatrix& packed,
                                  CellTile tile, Output* out, std::size_t cell = 0) {
  for (; cell + (kVectors - 1) * kLanes < tile.cell_count; cell += kVectors * kLanes) {
    const float* first_bias = packed.bias(tile.first_cell + cell);
    ComputeBlockSums<Term, kRows, kVectors>(
        rows, stride, [&](std::size_t v) { return first_bias + v * kLanes; }, packed.width(), cell,
        out);
  }
  if constexpr (kVectors > 1) {
    if (cell < tile.cell_count)
      ComputeTileSums<Term, kRows, kVectors - 1>(rows, stride, packed, tile, out, cell);
  }
}

// For each row r of `block` and cell c of `tile`, stores in `out[r]` the bias of c plus the sum of
// Term(r, c) over all dimensions.
template <typename Term, typename Output>
HWY_INLINE void RunKernel(RowBlock block, const PackedMatrix& packed, CellTile tile,
                          std::array<Output, kBlockRows>& out) {
  if (block.row_count == kBlockRows) {
    ComputeTileSums<Term, kBlockRows>(block.values, block.stride, packed, tile, out.data());
    return;
  }
  for (std::size_t r = 0; r < block.row_count; ++r) {
    ComputeTileSums<Term, 1>(block.values + r * block.stride, block.stride, packed, tile, &out[r]);
  }
}

// Returns one bit per lane of `mask`.
template <typename D>
HWY_INLINE std::uint64_t MaskToBits(D tag, hn::Mask<D> mask) {
  std::array<std::uint8_t, 8> bytes;
  hn::StoreMaskBits(tag, mask, bytes.data());
  // Loading more bytes than were stored would cause a store-forwarding stall.
  static_assert(kLanes <= 16);
  return kLanes <= 8 ? bytes[0] : bytes[0] | bytes[1] << 8U;
}

HWY_INLINE float SumLanes(Vec lanes) { return hn::GetLane(hn::SumOfLanes(kFloatTag, lanes)); }

}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
