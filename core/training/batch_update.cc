#include "core/training/batch_update.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/base/parallel.h"
#include "core/simd/vector_ops.h"

namespace som {
namespace {

// Groups rows by BMU with a stable counting sort, so that sums do not depend on the thread count.
class RowsByCell {
 public:
  RowsByCell(const RowSample& sample, std::span<const std::int32_t> bmus, std::size_t cell_count)
      : end_offsets_(cell_count), rows_(bmus.size()) {
    for (const std::int32_t cell : bmus) ++end_offsets_[cell];
    std::exclusive_scan(end_offsets_.begin(), end_offsets_.end(), end_offsets_.begin(), 0U);
    for (std::uint32_t i = 0; i < bmus.size(); ++i) {
      rows_[end_offsets_[bmus[i]]++] = {
          .row = sample.row_indices.empty() ? i : sample.row_indices[i],
          .weight = sample.weights.empty() ? 1 : sample.weights[i]};
    }
  }

  std::span<const WeightedRow> operator[](std::size_t cell) const {
    return std::span(rows_)
        .first(end_offsets_[cell])
        .subspan(cell == 0 ? 0 : end_offsets_[cell - 1]);
  }

 private:
  std::vector<std::uint32_t> end_offsets_;
  std::vector<WeightedRow> rows_;
};

}  // namespace

Matrix SumRowsByCell(const Matrix& rows, bool has_missing_values, const RowSample& sample,
                     std::span<const std::int32_t> bmus, std::size_t cell_count) {
  const std::size_t width = rows.width();
  const RowsByCell rows_by_cell(sample, bmus, cell_count);
  Matrix sums;
  sums.Reshape(cell_count, has_missing_values ? 2 * width : width + 1);
  ParallelFor(cell_count, (bmus.size() / cell_count + 2) * (width / 2 + 20),
              [&](std::size_t begin, std::size_t end) {
                std::vector<double> accumulator(sums.width());
                const std::span<double> values = std::span(accumulator).first(width);
                const std::span<double> total_weights = std::span(accumulator).subspan(width);
                for (std::size_t cell = begin; cell < end; ++cell) {
                  std::ranges::fill(accumulator, 0.0);
                  AccumulateRows(rows, rows_by_cell[cell], values,
                                 has_missing_values ? total_weights : std::span<double>());
                  if (!has_missing_values) {
                    double total_weight = 0;
                    for (const WeightedRow& weighted_row : rows_by_cell[cell]) {
                      total_weight += weighted_row.weight;
                    }
                    total_weights[0] = total_weight;
                  }
                  std::ranges::copy(accumulator, sums[cell].begin());
                }
              });
  return sums;
}

void ApplyBatchUpdate(const Grid& grid, Neighbourhood neighbourhood, Metric metric, Matrix sums,
                      Matrix& cells) {
  constexpr float kMinTotalWeight = 1e-30F;
  SmoothOverNeighbourhood(grid, neighbourhood, sums);
  const std::size_t width = cells.width();
  ParallelFor(cells.row_count(), width, [&](std::size_t begin, std::size_t end) {
    for (std::size_t cell = begin; cell < end; ++cell) {
      const std::span<float> means = sums[cell].first(width);
      const std::span<const float> total_weights = sums[cell].subspan(width);
      if (total_weights.size() > 1) {
        for (std::size_t i = 0; i < width; ++i) {
          means[i] =
              total_weights[i] > kMinTotalWeight ? means[i] / total_weights[i] : cells[cell][i];
        }
      } else if (const float total_weight = total_weights[0]; total_weight > kMinTotalWeight) {
        for (float& mean : means) mean /= total_weight;
      } else {
        continue;
      }
      if (metric == Metric::kCosine && !NormalizeVector(means)) continue;
      std::ranges::copy(means, cells[cell].begin());
    }
  });
}

}  // namespace som
