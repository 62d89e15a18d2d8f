#include "core/simd/vector_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/vector_ops.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
// Per-target headers.
#include <hwy/contrib/math/math-inl.h>

#include "core/simd/block_kernel-inl.h"

// Scalar loops rely on auto-vectorization for each target.
HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

void AddToColumnSumsImpl(std::span<const float> rows, std::span<const float> weights,
                         ColumnSums& column_sums) {
  const std::size_t width = column_sums.sums.size();
  double* const weight_sums = column_sums.weights.data();
  double* const sums = column_sums.sums.data();
  double* const squared_sums = column_sums.squared_sums.data();
  float* const minima = column_sums.minima.data();
  float* const maxima = column_sums.maxima.data();
  for (std::size_t r = 0; r * width < rows.size(); ++r) {
    const float* row = &rows[r * width];
    const float row_weight = weights.empty() ? 1 : weights[r];
    for (std::size_t i = 0; i < width; ++i) {
      minima[i] = row[i] < minima[i] ? row[i] : minima[i];
      maxima[i] = row[i] > maxima[i] ? row[i] : maxima[i];
    }
    for (std::size_t i = 0; i < width; ++i) {
      const double value = std::isnan(row[i]) ? 0 : row[i];
      const double weight = std::isnan(row[i]) ? 0 : row_weight;
      weight_sums[i] += weight;
      sums[i] += weight * value;
      squared_sums[i] += weight * value * value;
    }
  }
}

void AccumulateTailWeightsImpl(const Matrix& rows, std::span<const float> weights,
                               std::span<const double> means,
                               std::span<const double> standard_deviations, double z_threshold,
                               TailWeights tail_weights) {
  for (std::size_t r = 0; r < rows.row_count(); ++r) {
    const double weight = weights.empty() ? 1 : weights[r];
    const std::span<const float> row = rows[r];
#pragma GCC ivdep
    for (std::size_t i = 0; i < row.size(); ++i) {
      const double deviation = row[i] - means[i];
      const double max_deviation = z_threshold * standard_deviations[i];
      tail_weights.missing[i] += std::isnan(deviation) ? weight : 0;
      tail_weights.low[i] += deviation < -max_deviation ? weight : 0;
      tail_weights.high[i] += deviation > max_deviation ? weight : 0;
    }
  }
}

void ComputeDistancesToPointImpl(std::span<const float> point, const Matrix& rows,
                                 std::size_t first_row, std::span<float> out) {
  for (std::size_t r = 0; r < out.size(); ++r) {
    Vec sum = hn::Zero(kFloatTag);
    for (std::size_t i = 0; i < point.size(); i += kLanes) {
      const Vec difference =
          hn::Sub(hn::LoadU(kFloatTag, &rows[first_row + r][i]), hn::LoadU(kFloatTag, &point[i]));
      const auto is_valid =
          hn::AndNot(hn::IsNaN(difference), hn::FirstN(kFloatTag, point.size() - i));
      sum = hn::Add(sum, hn::IfThenElseZero(is_valid, hn::Mul(difference, difference)));
    }
    out[r] = std::sqrt(SumLanes(sum));
  }
}

// Adds lane i to `sums[i]` for each i < min(kLanes, sums.size()).
HWY_INLINE void AddLanesToDoubles(Vec lanes, std::span<double> sums) {
  alignas(64) std::array<float, kLanes> values;
  hn::Store(lanes, kFloatTag, values.data());
  if (sums.size() >= kLanes) {
    for (std::size_t i = 0; i < kLanes; ++i) sums[i] += values[i];
  } else {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += values[i];
  }
}

void AccumulateRowsImpl(const Matrix& rows, std::span<const WeightedRow> members,
                        std::span<double> sums, std::span<double> weight_sums) {
  constexpr std::size_t kChunkSize = 16;  // Short enough that float rounding error is negligible.
  for (std::size_t first_member = 0; first_member < members.size(); first_member += kChunkSize) {
    const auto chunk =
        members.subspan(first_member, std::min(kChunkSize, members.size() - first_member));
    for (std::size_t i = 0; i < rows.width(); i += kLanes) {
      Vec sum = hn::Zero(kFloatTag);
      Vec weight_sum = sum;
      for (const auto [row, weight] : chunk) {
        const Vec x = hn::LoadU(kFloatTag, &rows[row][i]);
        const Vec weights = hn::Set(kFloatTag, weight);
        sum = hn::Add(sum, hn::IfThenZeroElse(hn::IsNaN(x), hn::Mul(x, weights)));
        weight_sum = hn::Add(weight_sum, hn::IfThenZeroElse(hn::IsNaN(x), weights));
      }
      AddLanesToDoubles(sum, sums.subspan(i));
      if (!weight_sums.empty()) AddLanesToDoubles(weight_sum, weight_sums.subspan(i));
    }
  }
}

void ApplySignedLog1pImpl(std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); i += kLanes) {
    const Vec x = hn::LoadU(kFloatTag, &values[i]);
    const auto is_selected = hn::And(hn::IsFinite(x), hn::FirstN(kFloatTag, values.size() - i));
    const Vec logarithm = hn::Log1p(kFloatTag, hn::IfThenElseZero(is_selected, hn::Abs(x)));
    hn::StoreU(hn::IfThenElse(is_selected, hn::CopySign(logarithm, x), x), kFloatTag, &values[i]);
  }
}

// Adds the squares of the first `count` lanes of `values` to `sums`.
HWY_INLINE Vec AddSquares(Vec values, std::size_t count, Vec sums) {
  const Vec selected = hn::IfThenElseZero(hn::FirstN(kFloatTag, count), values);
  return hn::MulAdd(selected, selected, sums);
}

// Adds the squares of kVectorCount vectors of `residual` x `whitening`, from column `first_column`.
template <std::size_t kVectorCount>
HWY_INLINE Vec AddWhitenedSquares(std::span<const float> residual, const float* whitening,
                                  std::size_t first_column, Vec sums) {
  const std::size_t width = residual.size();
  Vec products[kVectorCount];
  for (Vec& product : products) product = hn::Zero(kFloatTag);
  for (std::size_t i = 0; i < width; ++i) {
    const Vec factor = hn::Set(kFloatTag, residual[i]);
    const float* const matrix_row = whitening + i * width + first_column;
    for (std::size_t v = 0; v < kVectorCount; ++v) {
      products[v] = hn::MulAdd(factor, hn::LoadU(kFloatTag, matrix_row + v * kLanes), products[v]);
    }
  }
  for (std::size_t v = 0; v < kVectorCount; ++v) {
    sums = AddSquares(products[v], width - first_column - v * kLanes, sums);
  }
  return sums;
}

ResidualSquares MeasureResidualImpl(std::span<const float> row, std::span<const float> cell,
                                    std::span<const float> scales, std::size_t head_width,
                                    std::span<const float> whitening) {
  const auto load_residual = [&](std::size_t i) HWY_ATTR {
    return hn::Sub(hn::LoadU(kFloatTag, &row[i]), hn::LoadU(kFloatTag, &cell[i]));
  };
  const auto sum_scaled_squares = [&](std::size_t begin, std::size_t end) HWY_ATTR {
    Vec sums = hn::Zero(kFloatTag);
    for (std::size_t i = begin; i < end; i += kLanes) {
      sums = AddSquares(hn::Mul(load_residual(i), hn::LoadU(kFloatTag, &scales[i])), end - i, sums);
    }
    return SumLanes(sums);
  };
  ResidualSquares squares{
      .head = sum_scaled_squares(0, head_width),
      .tail = head_width < row.size() ? sum_scaled_squares(head_width, row.size()) : 0};
  if (whitening.empty()) return squares;

  alignas(64) std::array<float, kMaxWhitenedWidth> buffer;
  for (std::size_t i = 0; i < head_width; i += kLanes)
    hn::Store(load_residual(i), kFloatTag, &buffer[i]);
  const std::span<const float> residual = std::span(buffer).first(head_width);
  Vec sums = hn::Zero(kFloatTag);
  std::size_t column = 0;
  for (; column + 3 * kLanes < head_width; column += 4 * kLanes) {
    sums = AddWhitenedSquares<4>(residual, whitening.data(), column, sums);
  }
  if (column + kLanes < head_width) {
    sums = AddWhitenedSquares<2>(residual, whitening.data(), column, sums);
    column += 2 * kLanes;
  }
  if (column < head_width) sums = AddWhitenedSquares<1>(residual, whitening.data(), column, sums);
  squares.whitened = SumLanes(sums);
  return squares;
}

void AddScaledVectorImpl(float factor, std::span<const float> in, float* HWY_RESTRICT out) {
  std::size_t i = 0;
  for (; i + kLanes <= in.size(); i += kLanes) {
    const Vec sum = hn::MulAdd(hn::Set(kFloatTag, factor), hn::LoadU(kFloatTag, &in[i]),
                               hn::LoadU(kFloatTag, out + i));
    hn::StoreU(sum, kFloatTag, out + i);
  }
  for (; i < in.size(); ++i) out[i] += factor * in[i];
}

void MoveCellsTowardRowImpl(std::span<const float> row, std::span<const float> update_weights,
                            bool normalize, PackedMatrix& cells) {
  const Vec zero = hn::Zero(kFloatTag);
  for (std::size_t cell = 0; cell < cells.cell_count(); cell += kLanes) {
    Vec update_weight = hn::LoadU(kFloatTag, &update_weights[cell]);
    if (hn::AllTrue(kFloatTag, hn::Eq(update_weight, zero))) continue;
    float* const values = &cells.at(cell, 0);
    const auto compute_updated = [&](std::size_t i) HWY_ATTR {
      const Vec w = hn::Load(kFloatTag, values + i * kPanelSize);
      return std::isnan(row[i])
                 ? w
                 : hn::MulAdd(update_weight, hn::Sub(hn::Set(kFloatTag, row[i]), w), w);
    };
    Vec factor = hn::Set(kFloatTag, 1);
    if (normalize) {
      Vec squared_norm = zero;
      for (std::size_t i = 0; i < row.size(); ++i)
        squared_norm = hn::MulAdd(compute_updated(i), compute_updated(i), squared_norm);
      // A cell that would become (nearly) zero cannot be normalized and is left unchanged.
      update_weight =
          hn::IfThenElseZero(hn::Gt(squared_norm, hn::Set(kFloatTag, 1e-12F)), update_weight);
      factor = hn::IfThenElse(hn::Gt(update_weight, zero), hn::Div(factor, hn::Sqrt(squared_norm)),
                              factor);
    }
    for (std::size_t i = 0; i < row.size(); ++i) {
      hn::Store(hn::Mul(compute_updated(i), factor), kFloatTag, values + i * kPanelSize);
    }
  }
}

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(AddToColumnSumsImpl);
HWY_EXPORT(AccumulateTailWeightsImpl);
HWY_EXPORT(ComputeDistancesToPointImpl);
HWY_EXPORT(AccumulateRowsImpl);
HWY_EXPORT(ApplySignedLog1pImpl);
HWY_EXPORT(MeasureResidualImpl);
HWY_EXPORT(AddScaledVectorImpl);
HWY_EXPORT(MoveCellsTowardRowImpl);

}  // namespace

ColumnSums::ColumnSums(std::size_t width)
    : weights(width),
      sums(width),
      squared_sums(width),
      minima(width, std::numeric_limits<float>::infinity()),
      maxima(width, -std::numeric_limits<float>::infinity()) {}

void AddToColumnSums(std::span<const float> rows, std::span<const float> weights,
                     ColumnSums& column_sums) {
  HWY_DYNAMIC_DISPATCH(AddToColumnSumsImpl)(rows, weights, column_sums);
}

void AccumulateTailWeights(const Matrix& rows, std::span<const float> weights,
                           std::span<const double> means,
                           std::span<const double> standard_deviations, double z_threshold,
                           TailWeights tail_weights) {
  HWY_DYNAMIC_DISPATCH(AccumulateTailWeightsImpl)(rows, weights, means, standard_deviations,
                                                  z_threshold, tail_weights);
}

void ComputeDistancesToPoint(std::span<const float> point, const Matrix& rows,
                             std::size_t first_row, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(ComputeDistancesToPointImpl)(point, rows, first_row, out);
}

void AccumulateRows(const Matrix& rows, std::span<const WeightedRow> members,
                    std::span<double> sums, std::span<double> weight_sums) {
  HWY_DYNAMIC_DISPATCH(AccumulateRowsImpl)(rows, members, sums, weight_sums);
}

void ApplySignedLog1p(std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(ApplySignedLog1pImpl)(values);
}

ResidualSquares MeasureResidual(std::span<const float> row, std::span<const float> cell,
                                std::span<const float> scales, std::size_t head_width,
                                std::span<const float> whitening) {
  return HWY_DYNAMIC_DISPATCH(MeasureResidualImpl)(row, cell, scales, head_width, whitening);
}

void AddScaledVector(float factor, std::span<const float> in, float* out) {
  HWY_DYNAMIC_DISPATCH(AddScaledVectorImpl)(factor, in, out);
}

void MoveCellsTowardRow(std::span<const float> row, std::span<const float> update_weights,
                        bool normalize, PackedMatrix& cells) {
  HWY_DYNAMIC_DISPATCH(MoveCellsTowardRowImpl)(row, update_weights, normalize, cells);
}

}  // namespace som
#endif
