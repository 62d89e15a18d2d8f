#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/matrix.h"
#include "core/simd/packed_matrix.h"

namespace som {

// SIMD loops other than the search, compiled once per Highway target.

// Per-feature weighted sums and extrema of the non-missing values.
struct ColumnSums {
  explicit ColumnSums(std::size_t width);

  std::vector<double> weights;
  std::vector<double> sums;
  std::vector<double> squared_sums;
  std::vector<float> minima;
  std::vector<float> maxima;
};

// `weights` has one entry per row, or is empty for unit weights.
void AddToColumnSums(std::span<const float> rows, std::span<const float> weights,
                     ColumnSums& column_sums);

// Per-feature total weight of the values that are missing, below an interval, and above it.
struct TailWeights {
  std::span<double> missing;
  std::span<double> low;
  std::span<double> high;
};

// The interval of feature i is means[i] +/- `z_threshold` * standard_deviations[i]. `weights` has
// one entry per row, or is empty for unit weights.
void AccumulateTailWeights(const Matrix& rows, std::span<const float> weights,
                           std::span<const double> means,
                           std::span<const double> standard_deviations, double z_threshold,
                           TailWeights tail_weights);

// Writes the Euclidean distances from `point` to rows [`first_row`, `first_row` + out.size()),
// ignoring missing values. `point` must be a row of a Matrix, since its padding is read.
void ComputeDistancesToPoint(std::span<const float> point, const Matrix& rows,
                             std::size_t first_row, std::span<float> out);

struct WeightedRow {
  std::uint32_t row = 0;
  float weight = 1;
};

// Adds the weighted non-missing values of the rows in `members` to `sums`, and their weights to
// `weight_sums` unless it is empty. Both have one entry per dimension.
void AccumulateRows(const Matrix& rows, std::span<const WeightedRow> members,
                    std::span<double> sums, std::span<double> weight_sums);

// Replaces each finite x of `values`, a row of a Matrix, with sign(x) * log(1 + |x|).
void ApplySignedLog1p(std::span<float> values);

// The maximum size of the square matrix that MeasureResidual applies.
inline constexpr std::size_t kMaxWhitenedWidth = 128;

struct ResidualSquares {
  float head = 0;      // |r * scales|^2 over the first `head_width` dimensions.
  float tail = 0;      // The same over the rest.
  float whitened = 0;  // |r[:head_width] x whitening|^2.
};

// Measures r = `row` - `cell`; a missing value gives NaN. `whitening` is a row-major square matrix
// of size `head_width`, or empty. All spans must point into a Matrix, since its padding is read.
ResidualSquares MeasureResidual(std::span<const float> row, std::span<const float> cell,
                                std::span<const float> scales, std::size_t head_width,
                                std::span<const float> whitening);

// out += factor * in
void AddScaledVector(float factor, std::span<const float> in, float* out);

// Moves each cell toward the non-missing values of `row` by the fraction `update_weights[cell]`.
// `update_weights` must be padded to a multiple of the panel size. If `normalize` is set, updated
// cells are rescaled to unit norm.
void MoveCellsTowardRow(std::span<const float> row, std::span<const float> update_weights,
                        bool normalize, PackedMatrix& cells);

}  // namespace som
