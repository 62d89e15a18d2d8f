#pragma once

#include "absl/status/status.h"
#include "core/model/model.h"

namespace som {

// Permutes a valid `model` so that it reads rows without column names like a model with
// `served_schema`. If the feature sets differ, returns FAILED_PRECONDITION, or leaves `model`
// unchanged if `allow_new_features` is true.
absl::Status EnforceSchemaCompatibility(const FeatureSchema& served_schema, bool allow_new_features,
                                        Model& model);

}  // namespace som
