#pragma once

#include "absl/status/status.h"
#include "core/dataset/dataset.h"
#include "core/dataset/training_options.h"

namespace som {

// Chooses the sentinels and the transform of each numeric feature from the converted rows,
// completes `dataset.schema.encodings`, and extends `dataset.scaler` to all dimensions. Sentinels
// require z-score scaling, and automatic logarithms require the default scaling. Collective.
absl::Status FitTransforms(const TrainingOptions& options, Dataset& dataset);

}  // namespace som
