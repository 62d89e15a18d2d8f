#include "core/search/quantized_codebook.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <ranges>
#include <span>
#include <utility>

#include "core/base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/search/quantized_codebook.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.

#include "core/search/quantize-inl.h"
#include "core/simd/block_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

// Exceeds the total rounding error of converting several int32 sums to float.
constexpr float kSumErrorBound = 1024;

// Returns an upper bound on a point's distance to a centroid, given their kernel `sum` and the
// point's `squared_norm`.
float ComputeDistanceUpperBound(float sum, float squared_norm) {
  return std::sqrt(2 * sum + squared_norm + kSumErrorBound) * (1 + 1e-6F);
}

// Quantizes the `points` selected by `indices`, multiplied by `sign`. Points outside the radius are
// first projected onto the sphere.
Matrix QuantizePoints(const QuantizedCodebook& quantized, const Matrix& points,
                      std::span<const std::uint32_t> indices, float sign) {
  constexpr float kRadius = QuantizedCodebook::kRadius;
  Matrix result;
  result.Reshape(indices.size(), (points.width() + 1) / 2);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const float* point = points[indices[i]].data();
    float* out = result[i].data();
    if (QuantizeRow(point, quantized.center, sign * quantized.scale, out) <= kRadius * kRadius)
      continue;
    const float norm =
        std::sqrt(ComputeSquaredDistance(point, quantized.center[0].data(), points.width()));
    QuantizeRow(point, quantized.center, sign * kRadius / norm, out);
  }
  return result;
}

// Quantizes `points[order[i]]` into cell i of `packed`, for each i in `panel`.
void QuantizePanel(const QuantizedCodebook& quantized, const Matrix& points,
                   std::span<const std::uint32_t> order, std::size_t panel, PackedMatrix& packed) {
  const std::size_t first_point = panel * kPanelSize;
  const Matrix quantized_points = QuantizePoints(
      quantized, points,
      order.subspan(first_point, std::min(kPanelSize, order.size() - first_point)), -1);
  for (std::size_t i = 0; i < quantized_points.row_count(); ++i) {
    *packed.bias(first_point + i) = std::bit_cast<float>(
        ComputeQuantizedSquaredNorm(quantized_points[i].data(), packed.width()) / 2);
  }
  for (std::size_t pair = 0; pair < packed.width(); ++pair) {
    float* destination = &packed.at(first_point, pair);
    for (std::size_t i = 0; i < quantized_points.row_count(); ++i)
      destination[i] = quantized_points[i][pair];
  }
}

// Fills row `a` of `centroid_distances`.
void ComputeCentroidDistances(const Matrix& centroids, std::uint32_t a,
                              QuantizedCodebook& quantized) {
  const Matrix centroid = QuantizePoints(quantized, centroids, {&a, 1}, 1);
  const auto squared_norm =
      static_cast<float>(ComputeQuantizedSquaredNorm(centroid[0].data(), centroid.width()));
  CentroidSums sums;
  ComputeTileSums<PairProductTerm, 1>(centroid[0].data(), 0, quantized.block_tables.centroids,
                                      {.cell_count = centroids.row_count()}, &sums);
  const std::span<float> distances = quantized.block_tables.centroid_distances[a];
  for (std::size_t b = 0; b < centroids.row_count(); ++b)
    distances[b] = ComputeDistanceUpperBound(sums.values[b], squared_norm);
  std::ranges::fill(distances.subspan(centroids.row_count()), NAN);
  distances[a] = NAN;
}

// Fills column `b` of `radii` and `margins` from the cells of block `b`.
void ComputeBlockBounds(const Matrix& cells, std::size_t b, QuantizedCodebook& quantized) {
  QuantizedCodebook::BlockTables& tables = quantized.block_tables;
  const std::size_t block_count = tables.centroids.cell_count();
  const auto members = std::span(quantized.cell_indices).subspan(b * tables.block_size);
  const Matrix quantized_points = QuantizePoints(
      quantized, cells, members.first(std::min(tables.block_size, members.size())), 1);
  float radius = 0;
  alignas(64) std::array<float, CellBlocks::kMaxBlockCount> margins;
  std::fill_n(margins.begin(), tables.margins.width(), HUGE_VALF);
  for (std::size_t first_point = 0; first_point < quantized_points.row_count();
       first_point += kBlockRows) {
    const RowBlock block{
        .values = quantized_points[first_point].data(),
        .stride = quantized_points.width(),
        .row_count = std::min(kBlockRows, quantized_points.row_count() - first_point)};
    std::array<CentroidSums, kBlockRows> sums;
    RunKernel<PairProductTerm>(block, tables.centroids, {.cell_count = block_count}, sums);
    for (std::size_t r = 0; r < block.row_count; ++r) {
      const CentroidSums& cell_sums = sums[r];
      const auto squared_norm = static_cast<float>(ComputeQuantizedSquaredNorm(
          quantized_points[first_point + r].data(), quantized_points.width()));
      radius = std::max(radius, ComputeDistanceUpperBound(cell_sums.values[b], squared_norm));
      const Vec own_block_sum = hn::Set(kFloatTag, cell_sums.values[b]);
      for (std::size_t a = 0; a < block_count; a += kLanes) {
        const Vec margin = hn::Sub(hn::Load(kFloatTag, &cell_sums.values[a]), own_block_sum);
        hn::Store(hn::Min(margin, hn::Load(kFloatTag, &margins[a])), kFloatTag, &margins[a]);
      }
    }
  }
  tables.radii[0][b] = radius;
  for (std::size_t a = 0; a < block_count; ++a) tables.margins[a][b] = margins[a] - kSumErrorBound;
}

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(QuantizePanel);
HWY_EXPORT(ComputeCentroidDistances);
HWY_EXPORT(ComputeBlockBounds);

std::size_t RoundUpToMinBlockSize(std::size_t count) {
  return (count + CellBlocks::kMinBlockSize - 1) / CellBlocks::kMinBlockSize *
         CellBlocks::kMinBlockSize;
}

// Quantizes and packs `points`. Cells from points.row_count() to `padded_count` get an infinite
// bias, so searches never select them.
PackedMatrix QuantizeAndPack(const QuantizedCodebook& quantized, const Matrix& points,
                             std::span<const std::uint32_t> order, std::size_t padded_count) {
  PackedMatrix packed(padded_count, (points.width() + 1) / 2);
  for (std::size_t i = points.row_count(); i < padded_count; ++i) *packed.bias(i) = HUGE_VALF;
  ParallelFor((points.row_count() + PackedMatrix::kPanelSize - 1) / PackedMatrix::kPanelSize,
              PackedMatrix::kPanelSize * (points.width() + 50),
              [&](std::size_t begin, std::size_t end) {
                for (std::size_t panel = begin; panel < end; ++panel) {
                  HWY_DYNAMIC_DISPATCH(QuantizePanel)(quantized, points, order, panel, packed);
                }
              });
  return packed;
}

}  // namespace

QuantizedCodebook QuantizeCodebook(const Matrix& cells, const CellBlocks& blocks, Matrix center,
                                   float radius) {
  if (std::isnan(radius) || radius <= 1e-12F || radius >= 1e15F) return {};
  QuantizedCodebook quantized{.center = std::move(center),
                              .scale = QuantizedCodebook::kRadius / radius,
                              .cell_indices = blocks.cell_indices};
  quantized.packed_cells =
      QuantizeAndPack(quantized, cells, quantized.cell_indices,
                      RoundUpToMinBlockSize(cells.row_count() + CellBlocks::kMinBlockSize));
  return quantized;
}

void BuildBlockTables(const Matrix& cells, const CellBlocks& blocks, QuantizedCodebook& quantized) {
  const auto block_count = static_cast<std::uint32_t>(blocks.centroids.row_count());
  const std::vector<std::uint32_t> identity_order(std::from_range,
                                                  std::views::iota(0U, block_count));
  quantized.block_tables = {
      .block_size = blocks.block_size,
      .centroids = QuantizeAndPack(quantized, blocks.centroids, identity_order, block_count),
      .radii = Matrix(1, RoundUpToMinBlockSize(block_count)),
      .centroid_distances = Matrix(block_count, RoundUpToMinBlockSize(block_count)),
      .margins = Matrix(block_count, RoundUpToMinBlockSize(block_count))};
  ParallelFor(block_count, blocks.block_size * (block_count * (cells.width() + 16) / 16 + 50),
              [&](std::size_t begin, std::size_t end) {
                for (std::size_t block = begin; block < end; ++block) {
                  HWY_DYNAMIC_DISPATCH(ComputeCentroidDistances)(blocks.centroids, block,
                                                                 quantized);
                  HWY_DYNAMIC_DISPATCH(ComputeBlockBounds)(cells, block, quantized);
                }
              });
  quantized.max_visited_blocks = block_count;
}

}  // namespace som
#endif
