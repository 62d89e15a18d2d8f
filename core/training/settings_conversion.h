#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "core/base/limits.h"
#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "som/v1/settings.pb.h"

namespace som {

// These functions only convert; ValidateTrainingOptions and the recalibrator check the ranges. The
// caller resolves `start_model`.
absl::StatusOr<TrainingOptions> ToTrainingOptions(const v1::TrainingSettings& settings,
                                                  std::size_t max_column_count = kMaxFeatures);
absl::StatusOr<ScoringOptions> ToScoringOptions(const v1::ScoringSettings& settings);

// Returns the settings that `model` was trained with, omitting those its algorithm does not use.
v1::TrainingSettings ToTrainingSettings(const Model& model);

}  // namespace som
