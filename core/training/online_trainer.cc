#include "core/training/online_trainer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/base/parallel.h"
#include "core/search/brute_force_search.h"
#include "core/simd/vector_ops.h"

namespace som {

OnlineTrainer::OnlineTrainer(const Dataset& dataset, Model& model)
    : dataset_(dataset),
      model_(model),
      config_(model.training.config),
      cells_(PackedMatrix::FromRows(model.cells)),
      update_weights_(cells_.panel_count() * PackedMatrix::kPanelSize),
      cumulative_weights_(dataset.weights.size()),
      random_(config_.seed, 3) {
  std::inclusive_scan(dataset.weights.begin(), dataset.weights.end(), cumulative_weights_.begin(),
                      std::plus(), 0.0);
}

EpochSummary OnlineTrainer::RunEpoch(std::uint32_t epoch, const std::stop_token& stop_token) {
  const std::uint64_t scheduled_step_count =
      config_.step_count * config_.scheduled_epoch_count() / config_.epoch_count;
  const auto last_step = static_cast<double>(std::max<std::uint64_t>(scheduled_step_count - 1, 1));
  EpochSummary metrics;
  for (; step_ < config_.step_count * (epoch + 1) / config_.epoch_count &&
         !stop_token.stop_requested();
       ++step_) {
    const double progress = static_cast<double>(step_) / last_step;
    metrics = {.sigma = config_.sigma.GetValueAt(progress),
               .learning_rate = config_.learning_rate.GetValueAt(progress)};
    RunStep(SelectNextRow(), metrics.sigma, metrics.learning_rate);
    if (step_ % 16 == 0) MaybeYield();
  }
  model_.cells = cells_.ToRows();
  return metrics;
}

std::size_t OnlineTrainer::SelectNextRow() {
  const std::size_t row_count = dataset_.rows.row_count();
  if (config_.row_order == RowOrder::kSequential) return step_ % row_count;
  if (cumulative_weights_.empty()) return random_.NextIndex(row_count);
  const double target_weight = random_.NextDouble() * cumulative_weights_.back();
  return std::ranges::lower_bound(cumulative_weights_, target_weight) - cumulative_weights_.begin();
}

// w += learning_rate * neighbourhood * (x - w)
void OnlineTrainer::RunStep(std::size_t row, double sigma, double learning_rate) {
  if (config_.row_order == RowOrder::kSequential && !cumulative_weights_.empty()) {
    // Move the BMU as far as (row weight / `mean_weight`) consecutive steps would.
    const double mean_weight =
        cumulative_weights_.back() / static_cast<double>(cumulative_weights_.size());
    learning_rate = 1 - std::pow(1 - learning_rate, dataset_.weight(row) / mean_weight);
  }
  const float* x = dataset_.rows[row].data();
  std::int32_t bmu = 0;
  float distance = 0;
  SearchBruteForce(cells_, model_.metric, {.rows = {&x, 1}, .cells = &bmu, .distances = &distance});
  ComputeUpdateWeights(model_.grid, {.shape = config_.neighbourhood, .sigma = sigma}, bmu,
                       learning_rate, update_weights_);
  MoveCellsTowardRow(dataset_.rows[row], update_weights_, model_.metric == Metric::kCosine, cells_);
}

}  // namespace som
