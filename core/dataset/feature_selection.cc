#include "core/dataset/feature_selection.h"

#include <algorithm>
#include <format>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>

#include "core/features/feature_permutation.h"
#include "core/util/column_index.h"
#include "core/util/status.h"

namespace som {
namespace {

// A text column is an identifier or free text if its vocabulary covers a smaller fraction of its
// values.
constexpr double kMinVocabularyCoverage = 0.25;

// Returns, per column, whether one of `names` matches it.
std::vector<bool> MarkMatchingColumns(std::span<const std::string> names,
                                      std::span<const std::string> columns) {
  std::vector<bool> is_matched(columns.size());
  if (names.empty()) return is_matched;
  const ColumnIndex index(columns);
  for (const std::string& name : names) {
    for (const std::size_t column : index.FindColumns(name)) is_matched[column] = true;
  }
  return is_matched;
}

// Returns why `column` carries no information about later rows, with the option that keeps it.
std::optional<std::string> DescribeIdColumn(std::size_t column, const IdColumnDetector& id_detector,
                                            const std::map<std::size_t, Vocabulary>& vocabularies) {
  if (const auto vocabulary = vocabularies.find(column); vocabulary != vocabularies.end()) {
    if (vocabulary->second.coverage >= kMinVocabularyCoverage) return std::nullopt;
    return "looks like an identifier or free text and was excluded; if it has categories, list it "
           "in categorical_columns (som: --categorical)";
  }
  return id_detector.DetectIdKind(column).transform([](std::string_view kind) {
    return std::format(
        "looks like {} and was excluded; if it is a measurement, list it in keep_columns (som: "
        "--keep)",
        kind);
  });
}

FeatureSelection ExcludeIdColumns(std::span<const std::string> columns,
                                  const IdColumnDetector& id_detector,
                                  const std::map<std::size_t, Vocabulary>& vocabularies,
                                  const TrainingOptions& options) {
  const FeatureSchema served_schema = options.served_schema.value_or(FeatureSchema());
  std::vector<std::string> required_names = served_schema.features;
  required_names.append_range(options.keep_columns);
  required_names.append_range(options.categorical_columns);
  required_names.append_range(options.numeric_columns);
  if (options.start_model) required_names.append_range(columns);
  const std::vector<bool> is_required = MarkMatchingColumns(required_names, columns);
  const std::vector<bool> is_served_column = MarkMatchingColumns(served_schema.columns, columns);
  const bool keeps_features = options.served_schema && !options.allow_new_features;
  FeatureSelection selection;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    std::optional<std::string> reason = DescribeIdColumn(column, id_detector, vocabularies);
    if (!reason && keeps_features && (is_served_column[column] || vocabularies.contains(column))) {
      reason = "was excluded, as in the served version";
    }
    if (reason && !is_required[column]) {
      selection.warnings.push_back(std::format("column {:?} {}", columns[column], *reason));
    } else {
      selection.column_indices.push_back(column);
    }
  }
  return selection;
}

}  // namespace

std::vector<std::string> ResolveColumnNames(const RowBatch& rows, const TrainingOptions& options) {
  if (!rows.column_names.empty()) return {std::from_range, rows.column_names};
  if (const auto& served_schema = options.served_schema) {
    if (rows.width == served_schema->features.size()) return served_schema->features;
    if (rows.width == served_schema->columns.size()) return served_schema->columns;
  }
  std::vector<std::string> names(rows.width);
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = std::format("f{}", i);
  return names;
}

absl::StatusOr<FeatureSelection> SelectFeatures(
    std::span<const std::string> columns, const IdColumnDetector& id_detector,
    const std::map<std::size_t, Vocabulary>& vocabularies, const TrainingOptions& options) {
  FeatureSelection selection = ExcludeIdColumns(columns, id_detector, vocabularies, options);
  if (selection.column_indices.empty()) {
    // No feature remains, so assume that the numeric columns are the intended features.
    const std::vector<std::string> warnings = std::exchange(selection.warnings, {});
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (vocabularies.contains(column)) {
        selection.warnings.push_back(warnings[column]);
      } else {
        selection.column_indices.push_back(column);
      }
    }
    if (selection.column_indices.empty())
      return InvalidArgumentErrorf("no column to train on: {}", selection.warnings.front());
  }
  FeatureSchema& schema = selection.schema;
  if (options.start_model) schema.encodings = options.start_model->schema.encodings;
  for (const std::size_t column : selection.column_indices) {
    schema.features.push_back(columns[column]);
    if (vocabularies.empty()) continue;
    FeatureEncoding& encoding = schema.encodings.emplace_back();
    encoding.is_categorical = vocabularies.contains(column);
    if (encoding.is_categorical) encoding.categories = vocabularies.at(column).categories;
  }
  if (schema.features.size() < columns.size()) schema.columns.assign_range(columns);
  if (!options.served_schema) return selection;
  SOM_ASSIGN_OR_RETURN(const auto permutation,
                       AlignSchema(*options.served_schema, options.allow_new_features, schema));
  if (permutation) PermuteFeatures(*permutation, selection.column_indices);
  return selection;
}

}  // namespace som
