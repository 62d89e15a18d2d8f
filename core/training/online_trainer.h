#pragma once

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <vector>

#include "core/base/random.h"
#include "core/dataset/dataset.h"
#include "core/model/model.h"
#include "core/simd/packed_matrix.h"

namespace som {

// Applies Kohonen's update rule one row at a time. Competitive learning is the case sigma = 0.
class OnlineTrainer {
 public:
  // `dataset` and `model` must outlive the trainer. Training starts from `model.cells`.
  OnlineTrainer(const Dataset& dataset, Model& model);

  // Runs the steps of the zero-based `epoch` and writes the result to `model.cells`.
  EpochSummary RunEpoch(std::uint32_t epoch, const std::stop_token& stop_token);

 private:
  std::size_t SelectNextRow();
  void RunStep(std::size_t row, double sigma, double learning_rate);

  const Dataset& dataset_;
  Model& model_;
  const TrainingConfig& config_;
  PackedMatrix cells_;
  std::vector<float> update_weights_;
  std::vector<double> cumulative_weights_;  // One per row, or empty if rows are unweighted.
  Random random_;
  std::uint64_t step_ = 0;
};

}  // namespace som
