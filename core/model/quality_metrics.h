#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/grid.h"

namespace som {

// Accumulates hits, quantization error and topographic error over rows.
class QualityMetrics {
 public:
  explicit QualityMetrics(const Grid& grid)
      : grid_(grid), hits_(grid.cell_count()), distance_sums_(grid.cell_count()) {}

  // `best_cells` holds the row's two best cells, or the only cell of a one-cell map.
  void AddRow(std::span<const std::int32_t> best_cells, double distance, double weight) {
    hits_[best_cells.front()] += weight;
    distance_sums_[best_cells.front()] += weight * distance;
    if (!grid_.AreAdjacent(best_cells.front(), best_cells.back()))
      topographic_error_weight_ += weight;
  }

  // Sums the accumulators over all ranks.
  void AllReduce(const Communicator& communicator);

  const std::vector<double>& hits() const { return hits_; }
  double total_weight() const;
  std::vector<float> ComputeCellErrors() const;
  double ComputeQuantizationError() const;
  double ComputeTopographicError() const { return topographic_error_weight_ / total_weight(); }
  double ComputeEmptyCellFraction() const;

 private:
  Grid grid_;
  std::vector<double> hits_;
  std::vector<double> distance_sums_;
  double topographic_error_weight_ = 0;
};

}  // namespace som
