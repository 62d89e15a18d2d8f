#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/features/feature_encoding.h"
#include "core/features/row_batch.h"

namespace som {

// A column is what the caller sends, a feature is a column that the model reads, and a dimension is
// a coordinate of a cell. The schema maps columns to features, and FeatureEncoder maps features to
// dimensions. `features` and `columns` are stable across the versions of a model name.
struct FeatureSchema {
  std::vector<std::string> features;
  // All training input columns in order, if training excluded any; otherwise empty. Rows without
  // column names may contain either these or only `features`.
  std::vector<std::string> columns;
  // One per feature, or empty if every feature is numeric and only scaled.
  std::vector<FeatureEncoding> encodings;

  const FeatureEncoding& encoding(std::size_t feature) const;
  bool is_categorical(std::size_t feature) const {
    return !encodings.empty() && encodings[feature].is_categorical;
  }
  // Returns whether `dimension` represents a category or a sentinel rather than a number.
  bool is_indicator(std::size_t dimension) const {
    return dimension >= features.size() || is_categorical(dimension);
  }
  std::size_t CountDimensions() const;

  // Returns the column index in `rows` of each feature, matching by name if `rows` has column names
  // and by position otherwise.
  absl::StatusOr<std::vector<std::size_t>> MatchColumns(const RowBatch& rows) const;

  // Formats the names of the features at `indices` for a message, e.g. `"a", "b" and 3 more`.
  std::string FormatFeatureNames(std::span<const std::size_t> indices) const;

  bool operator==(const FeatureSchema&) const = default;
};

// Returns the index in `columns` of each of `features`, by the rule of ColumnIndex. No column
// matches two features.
absl::StatusOr<std::vector<std::size_t>> FindColumnIndices(std::span<const std::string> features,
                                                           std::span<const std::string> columns);

// Makes `schema` read rows without column names as `served_schema` does, and returns the old index
// of each feature. If the two have different features, returns FAILED_PRECONDITION or, with
// `allow_new_features`, leaves `schema` unchanged and returns nullopt.
absl::StatusOr<std::optional<std::vector<std::size_t>>> AlignSchema(
    const FeatureSchema& served_schema, bool allow_new_features, FeatureSchema& schema);

}  // namespace som
