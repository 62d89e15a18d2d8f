#pragma once

#include "absl/status/statusor.h"
#include "core/base/matrix.h"
#include "core/dataset/dataset.h"
#include "core/dataset/training_options.h"
#include "core/features/pca.h"
#include "core/model/model.h"

namespace som {

// Returns the initial cells. `model` must have its grid, metric, schema, scaler and training
// configuration set, and `principal_axes` must be those of `dataset`. Collective.
absl::StatusOr<Matrix> InitializeCodebook(const TrainingOptions& options, const Model& model,
                                          const Dataset& dataset,
                                          const PrincipalAxes& principal_axes);

}  // namespace som
