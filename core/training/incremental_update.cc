#include "core/training/incremental_update.h"

#include <algorithm>
#include <utility>

namespace som {

Matrix ComputeSmoothedHits(const Grid& grid, Neighbourhood neighbourhood,
                           std::span<const double> hits) {
  Matrix smoothed_hits(hits.size(), 1);
  std::ranges::copy(hits, smoothed_hits.values().begin());
  SmoothOverNeighbourhood(grid, neighbourhood, smoothed_hits);
  return smoothed_hits;
}

double EstimateMeanNorm(const Model& model, std::size_t cell) {
  return model.metric == Metric::kCosine ? std::max(1.0 - model.cell_errors[cell], 0.01) : 1;
}

Matrix ComputeUpdatedCells(const Model& model, double decay_factor, const Matrix& rows,
                           const RowSample& sample, std::span<const std::int32_t> bmus,
                           const Communicator& communicator) {
  const Neighbourhood neighbourhood = model.training.last_neighbourhood();
  const Matrix smoothed_hits = ComputeSmoothedHits(model.grid, neighbourhood, model.hits);
  Matrix sums =
      SumRowsByCell(rows, /*has_missing_values=*/true, sample, bmus, model.cells.row_count());
  communicator.AllReduceSum(sums.values());
  SmoothOverNeighbourhood(model.grid, neighbourhood, sums);
  const std::size_t width = rows.width();
  for (std::size_t cell = 0; cell < sums.row_count(); ++cell) {
    const auto existing_weight =
        static_cast<float>(decay_factor * smoothed_hits[cell][0] * EstimateMeanNorm(model, cell));
    for (std::size_t i = 0; i < width; ++i) {
      sums[cell][i] += existing_weight * model.cells[cell][i];
      sums[cell][width + i] += existing_weight;
    }
  }
  Matrix cells = model.cells;
  ApplyBatchUpdate(model.grid, {.sigma = 0}, model.metric, std::move(sums), cells);
  return cells;
}

}  // namespace som
