#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/dataset/categorical_columns.h"
#include "core/dataset/id_column_detector.h"
#include "core/dataset/training_options.h"
#include "core/features/row_batch.h"
#include "core/model/model.h"

namespace som {

// Returns `rows.column_names` if present; otherwise the served version's names by position, if
// their count matches `rows.width`; otherwise f0, f1, ...
std::vector<std::string> ResolveColumnNames(const RowBatch& rows, const TrainingOptions& options);

struct FeatureSelection {
  FeatureSchema schema;
  std::vector<std::size_t> column_indices;  // The input column of each feature.
  std::vector<std::string> warnings;
};

// Excludes identifiers, timestamps and free text, and preserves the feature order of
// `options.served_schema`. Returns FAILED_PRECONDITION if the feature set changes without
// `options.allow_new_features`.
absl::StatusOr<FeatureSelection> SelectFeatures(
    std::span<const std::string> columns, const IdColumnDetector& id_detector,
    const std::map<std::size_t, Vocabulary>& vocabularies, const TrainingOptions& options);

}  // namespace som
