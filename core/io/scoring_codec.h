#pragma once

#include "absl/status/statusor.h"
#include "core/model/scoring_parameters.h"
#include "som/v1/stored_scoring.pb.h"

namespace som {

// Exact inverses. ScoringParameters::Validate checks a decoded value against its model.
v1::StoredScoring EncodeScoring(const ScoringParameters& scoring);
absl::StatusOr<ScoringParameters> DecodeScoring(const v1::StoredScoring& stored,
                                                const FeatureSchema& schema);

}  // namespace som
