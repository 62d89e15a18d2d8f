#include "core/training/importance_sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/base/parallel.h"
#include "core/simd/vector_ops.h"

namespace som {

void ImportanceSampler::BuildSamplingTable() {
  const std::size_t row_count = dataset_.rows.row_count();
  importances_.resize(row_count);
  ParallelFor(row_count, 20 + dataset_.rows.width() / 4, [&](std::size_t begin, std::size_t end) {
    ComputeDistancesToPoint(mean_[0], dataset_.rows, begin,
                            std::span(importances_).subspan(begin, end - begin));
  });
  double weight_sum = 0;
  double distance_sum = 0;
  for (std::size_t row = 0; row < row_count; ++row) {
    weight_sum += dataset_.weight(row);
    distance_sum += dataset_.weight(row) * importances_[row];
  }
  const ShardRange weight_range = dataset_.communicator->ComputeShardRange(weight_sum);
  const ShardRange distance_range = dataset_.communicator->ComputeShardRange(distance_sum);
  weight_sum = weight_range.total;
  distance_sum = distance_range.total;
  // Half of the entries are allocated by weight, and half by weight times distance.
  const double inverse_mean_distance = distance_sum > 0 ? weight_sum / distance_sum : 0;
  for (float& importance : importances_) {
    importance =
        distance_sum > 0 ? static_cast<float>((1 + inverse_mean_distance * importance) / 2) : 1;
  }

  const auto table_size =
      static_cast<double>(std::min<std::size_t>(3 * dataset_.row_range.total, 1U << 22U));
  const auto compute_table_position = [&](double weight, double distance) {
    const double weight_fraction = weight / weight_sum;
    return 0.5 + table_size * (distance_sum > 0 ? (weight_fraction + distance / distance_sum) / 2
                                                : weight_fraction);
  };
  double table_position = compute_table_position(weight_range.first, distance_range.first);
  table_range_ = {
      .first = static_cast<std::size_t>(table_position),
      .end = static_cast<std::size_t>(compute_table_position(weight_range.end, distance_range.end)),
      .total = static_cast<std::size_t>(table_size)};

  // Write each row index at its first entry. The prefix maximum then fills the remaining entries.
  const double entries_per_weight = table_size / weight_sum;
  sampling_table_.resize(table_range_.end - table_range_.first + 1);
  for (std::uint32_t row = 0; row < row_count; ++row) {
    sampling_table_[std::min(table_range_.end, static_cast<std::size_t>(table_position)) -
                    table_range_.first] = row;
    table_position += entries_per_weight * dataset_.weight(row) * importances_[row];
  }
  sampling_table_.pop_back();
  std::inclusive_scan(sampling_table_.begin(), sampling_table_.end(), sampling_table_.begin(),
                      std::ranges::max);
}

EpochSample ImportanceSampler::DrawSample(double target_row_count) {
  if (target_row_count > 0.8 * static_cast<double>(dataset_.row_range.total)) {
    return {.unbiased_sample = {.weights = dataset_.weights},
            .biased_sample = {.weights = dataset_.weights}};
  }
  if (table_range_.total == 0) BuildSamplingTable();
  row_indices_.clear();
  // Stratified sampling: one draw from each equal-sized range of the table.
  const auto draw_count = static_cast<std::size_t>(target_row_count);
  const double stratum_size =
      static_cast<double>(table_range_.total) / static_cast<double>(draw_count);
  for (std::size_t i = 0; i < draw_count; ++i) {
    const double position = (static_cast<double>(i) + random_.NextDouble()) * stratum_size;
    const std::size_t entry_index =
        std::min(static_cast<std::size_t>(position), table_range_.total - 1);
    if (table_range_.contains(entry_index))
      row_indices_.push_back(sampling_table_[entry_index - table_range_.first]);
  }
  const float multiplier = row_indices_.empty() ? 0 : 1;
  // An empty index list would select all rows, so select one row with weight 0.
  if (row_indices_.empty() && !importances_.empty()) row_indices_.push_back(0);
  unbiased_weights_.resize(row_indices_.size());
  biased_weights_.resize(row_indices_.size());
  for (std::size_t i = 0; i < row_indices_.size(); ++i) {
    const float importance = importances_[row_indices_[i]];
    unbiased_weights_[i] = multiplier / importance;
    biased_weights_[i] = multiplier / std::sqrt(importance);
  }
  return {.unbiased_sample = {.row_indices = row_indices_, .weights = unbiased_weights_},
          .biased_sample = {.row_indices = row_indices_, .weights = biased_weights_}};
}

}  // namespace som
