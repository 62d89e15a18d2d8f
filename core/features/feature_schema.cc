#include "core/features/feature_schema.h"

#include <algorithm>
#include <format>
#include <functional>
#include <ranges>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/features/feature_permutation.h"
#include "core/util/column_index.h"
#include "core/util/status.h"

namespace som {
namespace {

std::vector<std::size_t> MakeIdentityMapping(std::size_t size) {
  return {std::from_range, std::views::iota(0UZ, size)};
}

// Names one feature that is in only one of the two lists.
std::string DescribeFeatureChange(std::span<const std::string> served_features,
                                  std::span<const std::string> new_features) {
  const auto find_first_absent = [](std::span<const std::string> names, const ColumnIndex& others) {
    return std::ranges::find_if_not(names,
                                    [&](const auto& name) { return others.HasColumn(name); });
  };
  if (const auto removed = find_first_absent(served_features, ColumnIndex(new_features));
      removed != served_features.end()) {
    return std::format("lacks the served version's feature {:?}", *removed);
  }
  if (const auto added = find_first_absent(new_features, ColumnIndex(served_features));
      added != new_features.end()) {
    return std::format("adds the feature {:?} to the served version's", *added);
  }
  return "has different features from the served version";
}

}  // namespace

const FeatureEncoding& FeatureSchema::encoding(std::size_t feature) const {
  static constexpr FeatureEncoding kPlainEncoding;
  return encodings.empty() ? kPlainEncoding : encodings[feature];
}

std::size_t FeatureSchema::CountDimensions() const {
  return std::ranges::fold_left(
      encodings | std::views::transform(&FeatureEncoding::indicator_count), features.size(),
      std::plus());
}

absl::StatusOr<std::vector<std::size_t>> FeatureSchema::MatchColumns(const RowBatch& rows) const {
  if (!rows.column_names.empty()) return FindColumnIndices(features, rows.column_names);
  if (rows.width == features.size() || rows.size() == 0)
    return MakeIdentityMapping(features.size());
  if (rows.width == columns.size()) return FindColumnIndices(features, columns);
  return InvalidArgumentErrorf("the rows have width {}, but the model has {} features", rows.width,
                               features.size());
}

std::string FeatureSchema::FormatFeatureNames(std::span<const std::size_t> indices) const {
  constexpr std::size_t kMaxListedNames = 10;
  std::string text;
  for (const std::size_t index : indices | std::views::take(kMaxListedNames)) {
    text += std::format("{}\"{}\"", text.empty() ? "" : ", ", features[index]);
  }
  if (indices.size() > kMaxListedNames) {
    text += std::format(" and {} more", indices.size() - kMaxListedNames);
  }
  return text;
}

absl::StatusOr<std::vector<std::size_t>> FindColumnIndices(std::span<const std::string> features,
                                                           std::span<const std::string> columns) {
  std::vector<std::size_t> column_indices = MakeIdentityMapping(features.size());
  if (std::ranges::equal(features, columns)) return column_indices;
  SOM_RETURN_IF_ERROR(ValidateNames(columns));

  // Exact matches are assigned first. This pass is usually the only one, and copies no name.
  absl::flat_hash_map<std::string_view, std::size_t> unmatched_columns(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) unmatched_columns[columns[i]] = i;
  std::vector<std::size_t> unmatched_features;
  for (std::size_t i = 0; i < features.size(); ++i) {
    if (auto exact_match = unmatched_columns.extract(features[i])) {
      column_indices[i] = exact_match.mapped();
    } else {
      unmatched_features.push_back(i);
    }
  }
  if (unmatched_features.empty()) return column_indices;

  const std::vector<std::size_t> candidates(std::from_range, std::views::values(unmatched_columns));
  ColumnIndex index;
  for (const std::size_t column : candidates) index.AddColumn(columns[column]);
  for (const std::size_t i : unmatched_features) {
    const std::span<const std::size_t> matches = index.FindColumns(features[i]);
    if (matches.size() > 1) {
      return InvalidArgumentErrorf("multiple columns match {:?}; rename one to match exactly",
                                   features[i]);
    }
    if (matches.empty() || unmatched_columns.erase(columns[candidates[matches[0]]]) == 0) {
      return InvalidArgumentErrorf("the rows have no column {:?}", features[i]);
    }
    column_indices[i] = candidates[matches[0]];
  }
  return column_indices;
}

absl::StatusOr<std::optional<std::vector<std::size_t>>> AlignSchema(
    const FeatureSchema& served_schema, bool allow_new_features, FeatureSchema& schema) {
  auto permutation = FindColumnIndices(served_schema.features, schema.features);
  if (permutation.ok() && permutation->size() == schema.features.size()) {
    schema.features = served_schema.features;
    PermuteFeatures(*permutation, schema.encodings);
    if (!served_schema.columns.empty()) schema.columns = served_schema.columns;
    return *std::move(permutation);
  }
  if (allow_new_features) return std::nullopt;
  return FailedPreconditionErrorf(
      "the new version {}, which would break callers that send rows by position; set "
      "allow_new_features (som: --allow-new-features), or use a different model name",
      DescribeFeatureChange(served_schema.features, schema.features));
}

}  // namespace som
