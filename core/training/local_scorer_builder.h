#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/model/local_scorer.h"
#include "core/model/model.h"
#include "core/training/calibration_set.h"
#include "core/training/implication_miner.h"

namespace som {

// Fits a LocalScorer to the residuals of a CalibrationSet. All of its statistics are sums, so a
// scorer that excludes one fold requires only a subtraction. Every call is collective.
class LocalScorerBuilder {
 public:
  // `model` has its cells and penalties. The arguments must outlive the builder.
  LocalScorerBuilder(const Model& model, const CalibrationSet& set,
                     const Communicator& communicator);

  // The scorers have no calibration.
  const LocalScorer& scorer() const { return scorer_; }
  LocalScorer BuildWithoutFold(std::size_t fold) const;

 private:
  void ComputeResiduals();
  Matrix SumSquaresByCell(std::span<const std::uint32_t> row_indices) const;
  Matrix SumProductsByRegion(std::span<const std::uint32_t> row_indices) const;
  void FitVariances(Matrix cell_sums, const Matrix& region_sums, LocalScorer& scorer) const;
  void FitTermWeights();

  const Model& model_;
  const CalibrationSet& set_;
  const Communicator& communicator_;
  ImplicationMiner implication_miner_;
  std::vector<float> weights_;  // Per row, with a mean of 1.
  Matrix residuals_;            // Clipped, and divided by `unit_`.
  double unit_ = 1;
  // Per fold, and then for all rows.
  std::vector<Matrix> region_sums_;
  Matrix cell_sums_;
  LocalScorer scorer_;
};

}  // namespace som
