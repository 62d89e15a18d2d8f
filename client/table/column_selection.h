#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/table/table.h"

namespace som::client {

// The features of a model.
struct FeatureList {
  std::vector<std::string> names;
  std::vector<std::size_t> categorical_indices;  // Ascending indices into `names`.
};

// The names of the columns given with --keep, --categorical and --numeric. These are features
// regardless of their inferred kind.
struct ForcedFeatures {
  std::vector<std::string> kept;
  std::vector<std::string> categorical;
  std::vector<std::string> numeric;
};

// The roles assigned to columns, by column name.
struct ColumnRoles {
  std::string label;
  std::string weight;
  std::vector<std::string> ignored;
  ForcedFeatures forced;
  std::vector<std::string> passthrough;  // Copied to the output.
  // In retraining, these columns keep their types, unless `forced` changes them.
  FeatureList served_features;
};

struct ColumnMapping {
  ColumnSelection selection;
  std::vector<std::string> feature_names;  // Names sent for `selection.features`.
  ForcedFeatures forced;                   // With the exact column names.
  std::vector<std::string> diagnostics;    // Which columns were excluded or matched by position.

  FeatureList GetFeatureList() const { return {feature_names, selection.text_features}; }
};

// Selects as features all numeric and text columns that have no other role. The server decides
// which text columns are categorical.
absl::StatusOr<ColumnMapping> SelectTrainingColumns(const Table& table, const ColumnRoles& roles);

// Selects the columns for a model's `features`, in that order. Matches by name, or by position if
// the table or the model has no column names.
absl::StatusOr<ColumnMapping> SelectModelColumns(const Table& table, const ColumnRoles& roles,
                                                 const FeatureList& features);

}  // namespace som::client
