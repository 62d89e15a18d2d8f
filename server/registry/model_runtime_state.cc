#include "server/registry/model_runtime_state.h"

#include <algorithm>

namespace som::server {

void ModelRuntimeState::RecordLookup(std::size_t row_count, std::size_t failed_row_count) {
  counters_->bmu_row_count += row_count;
  if (failed_row_count > 0) counters_->failed_row_count += failed_row_count;
}

void ModelRuntimeState::RecordScores(const Model& model, const Scores& scores, ScoreSource source) {
  const std::size_t row_count = scores.is_anomaly.size();
  const std::size_t failed_row_count = scores.errors.size();
  counters_->scored_row_count += row_count;
  if (failed_row_count > 0) counters_->failed_row_count += failed_row_count;
  if (!source.is_counted) return;

  const std::size_t monitored_row_count = row_count - failed_row_count;
  counters_->monitored_row_count += monitored_row_count;
  // Failed rows also have `is_anomaly` set.
  counters_->alarm_count += std::ranges::count(scores.is_anomaly, 1) - failed_row_count;
  counters_->expected_alarm_count +=
      scores.false_alarm_rate * static_cast<double>(monitored_row_count);
  if (source.is_served) drift_window_.AddRows(model, scores);
}

}  // namespace som::server
