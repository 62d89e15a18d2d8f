#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/dataset/dataset_builder.h"
#include "core/dataset/training_options.h"
#include "core/model/model.h"

namespace som {

struct TrainingProgress {
  std::uint32_t epoch = 0;  // Completed epochs. The first report has 0 and no `metrics`.
  std::uint32_t epoch_count = 0;
  EpochSummary metrics;
  std::vector<std::string> warnings;  // Added since the previous report.
  const Model* model = nullptr;       // The current model; valid only during the callback.
};

using ProgressCallback = std::function<void(const TrainingProgress&)>;

// Scales the rows, trains a map, computes its quality metrics and calibrates its scores, on the
// calling thread's oneTBB arena. The result is bitwise identical for any thread count. Returns
// CANCELLED soon after a stop is requested through `stop_token`.
//
// In distributed training, every rank calls this without a `stop_token` and receives the model.
absl::StatusOr<Model> TrainModel(DatasetBuilder builder, const ProgressCallback& on_progress = {},
                                 const std::stop_token& stop_token = {});

}  // namespace som
