#include "client/table/column_selection.h"

#include <algorithm>
#include <cstddef>
#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>

#include "client/table/name_list.h"
#include "core/util/column_index.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

using ColumnIndices = std::vector<std::size_t>;

std::string_view DescribeExcludedKind(Column::Kind kind) {
  if (kind == Column::Kind::kIndex) return "a row index";
  if (kind == Column::Kind::kArray) return "arrays that are not numeric";
  return kind == Column::Kind::kNull ? "always null" : "dates or times";
}

bool AreDefaultNames(std::span<const std::string> names) {
  return std::ranges::equal(names, std::views::iota(0UZ, names.size()), {}, {},
                            MakeDefaultColumnName);
}

// Assigns roles to the columns of a table.
class ColumnSelector {
 public:
  explicit ColumnSelector(const Table& table)
      : table_(&table), is_assigned_(table.columns().size()) {
    for (const Column& column : table.columns()) index_.AddColumn(column.name);
  }

  absl::Status AssignRoles(const ColumnRoles& roles) {
    for (const std::string& name : SplitNameLists(roles.ignored)) {
      SOM_RETURN_IF_ERROR(IgnoreColumns(name));
    }
    if (!roles.label.empty()) {
      SOM_ASSIGN_OR_RETURN(mapping_.selection.label, AssignColumn(roles.label, "for --label"));
    }
    if (!roles.weight.empty()) {
      SOM_ASSIGN_OR_RETURN(mapping_.selection.weight, AssignColumn(roles.weight, "for --weights"));
    }
    for (const std::string& name : SplitNameLists(roles.passthrough)) {
      SOM_ASSIGN_OR_RETURN(mapping_.selection.passthrough.emplace_back(),
                           FindUniqueColumn(name, "for --pass"));
    }
    ForcedFeatures& forced = mapping_.forced;
    SOM_ASSIGN_OR_RETURN(forced.kept, ForceFeatures(roles.forced.kept, "--keep", std::nullopt));
    SOM_ASSIGN_OR_RETURN(forced.categorical, ForceFeatures(roles.forced.categorical,
                                                           "--categorical", Column::Kind::kText));
    SOM_ASSIGN_OR_RETURN(forced.numeric,
                         ForceFeatures(roles.forced.numeric, "--numeric", Column::Kind::kNumeric));
    return absl::OkStatus();
  }

  absl::StatusOr<ColumnMapping> SelectForTraining(const FeatureList& served_features) {
    ForceRemainingKinds(served_features);
    std::map<Column::Kind, ColumnIndices> excluded_by_kind;
    for (const std::size_t column : GetUnassignedColumns()) {
      const bool is_forced = forced_kinds_.contains(column);
      const Column::Kind kind = is_forced ? forced_kinds_[column] : GetColumn(column).kind;
      if (kind == Column::Kind::kNumeric || kind == Column::Kind::kText) {
        SOM_RETURN_IF_ERROR(AddTrainingFeature(column, kind));
      } else {
        excluded_by_kind[kind].push_back(column);
      }
      if (!is_forced && (kind == Column::Kind::kText || kind == Column::Kind::kDateTime)) {
        mapping_.selection.inferred_text_columns.push_back(column);
      }
    }
    for (const auto& [kind, columns] : excluded_by_kind) {
      mapping_.diagnostics.push_back(std::format("excluded as {}: {}", DescribeExcludedKind(kind),
                                                 FormatColumnNames(columns)));
    }
    if (mapping_.feature_names.empty()) {
      return InvalidArgumentErrorf("no numeric or text column to train on{}{}",
                                   is_assigned_.empty() ? "" : " among ", FormatAllColumnNames());
    }
    return std::move(mapping_);
  }

  absl::StatusOr<ColumnMapping> SelectForModel(const FeatureList& feature_list) {
    const std::span features = feature_list.names;
    mapping_.feature_names = feature_list.names;
    mapping_.selection.text_features = feature_list.categorical_indices;
    const auto has_column = [&](const std::string& name) { return index_.HasColumn(name); };
    const bool has_default_names = AreDefaultNames(features);
    if (table_->has_header() && (!has_default_names || std::ranges::any_of(features, has_column))) {
      return MatchByName();
    }
    // The model was trained on a headerless table with a column excluded, so its feature names
    // (such as f1, f2) identify columns by index.
    if (!has_default_names && std::ranges::all_of(features, has_column) &&
        GetUnassignedColumns().size() != features.size()) {
      return MatchByName();
    }
    return MatchByPosition();
  }

 private:
  const Column& GetColumn(std::size_t column) const { return table_->columns()[column]; }

  std::vector<std::string> SplitNameLists(std::span<const std::string> lists) const {
    std::vector<std::string> names;
    for (const std::string& list : lists) names.append_range(SplitNameList(list, index_));
    return names;
  }

  // If no column has `name`, ignores those nested under it, such as geo.country for geo.
  absl::Status IgnoreColumns(const std::string& name) {
    ColumnIndices matches(std::from_range, index_.FindColumns(name));
    if (matches.empty()) {
      for (std::size_t column = 0; column < is_assigned_.size(); ++column) {
        if (GetColumn(column).name.starts_with(name + '.')) matches.push_back(column);
      }
    }
    for (const std::size_t column : matches) is_assigned_[column] = true;
    return matches.empty() ? MakeColumnNotFoundError(name, "for --ignore") : absl::OkStatus();
  }

  // Makes the columns in `lists` features, and returns their exact names. They are read as `kind`,
  // if it is set.
  absl::StatusOr<std::vector<std::string>> ForceFeatures(std::span<const std::string> lists,
                                                         std::string_view flag,
                                                         std::optional<Column::Kind> kind) {
    std::vector<std::string> exact_names;
    for (const std::string& name : SplitNameLists(lists)) {
      SOM_ASSIGN_OR_RETURN(const std::size_t column,
                           FindUniqueColumn(name, std::format("for {}", flag)));
      if (is_assigned_[column]) {
        return InvalidArgumentErrorf(
            "column {} is given for {}, but is also ignored or has another role",
            QuoteExcerpt(name), flag);
      }
      if (kind && forced_kinds_.try_emplace(column, *kind).first->second != *kind) {
        return InvalidArgumentErrorf("column {} is given for both --categorical and --numeric",
                                     QuoteExcerpt(name));
      }
      exact_names.push_back(GetColumn(column).name);
    }
    return exact_names;
  }

  // Without --categorical or --numeric, a served feature keeps its type, and a column for --keep is
  // numeric unless it is text.
  void ForceRemainingKinds(const FeatureList& served_features) {
    for (std::size_t i = 0; i < served_features.names.size(); ++i) {
      const auto matches = index_.FindColumns(served_features.names[i]);
      if (matches.size() != 1) continue;
      const bool is_categorical =
          std::ranges::binary_search(served_features.categorical_indices, i);
      forced_kinds_.try_emplace(matches.front(),
                                is_categorical ? Column::Kind::kText : Column::Kind::kNumeric);
    }
    for (const std::string& name : mapping_.forced.kept) {
      const std::size_t column = index_.FindColumns(name).front();
      if (GetColumn(column).kind != Column::Kind::kText) {
        forced_kinds_.try_emplace(column, Column::Kind::kNumeric);
      }
    }
  }

  absl::Status AddTrainingFeature(std::size_t column, Column::Kind kind) {
    const std::string& name = GetColumn(column).name;
    if (!IsUtf8(name)) {
      return InvalidArgumentErrorf("the column name {}", FormatInvalidUtf8Error(name));
    }
    SOM_RETURN_IF_ERROR(FindUniqueColumn(name, "to train on").status());
    if (kind == Column::Kind::kText) {
      mapping_.selection.text_features.push_back(mapping_.feature_names.size());
    }
    mapping_.selection.features.push_back(column);
    mapping_.feature_names.push_back(name);
    return absl::OkStatus();
  }

  ColumnIndices GetUnassignedColumns() const {
    return std::views::iota(0UZ, is_assigned_.size()) |
           std::views::filter([&](std::size_t column) { return !is_assigned_[column]; }) |
           std::ranges::to<std::vector>();
  }

  std::string FormatColumnNames(const ColumnIndices& columns) const {
    std::vector<std::string> names;
    for (const std::size_t column : columns) names.push_back(GetColumn(column).name);
    return FormatNameList(names);
  }

  std::string FormatAllColumnNames() const {
    return FormatColumnNames({std::from_range, std::views::iota(0UZ, is_assigned_.size())});
  }

  absl::Status MakeColumnNotFoundError(std::string_view name, std::string_view purpose) const {
    for (const Column& column : table_->columns()) {
      if (IsUtf8(column.name)) continue;
      return InvalidArgumentErrorf("no column {} {}, and {}", QuoteExcerpt(name), purpose,
                                   FormatInvalidUtf8Error(column.name));
    }
    return InvalidArgumentErrorf("no column {} {}; the columns are {}", QuoteExcerpt(name), purpose,
                                 FormatAllColumnNames());
  }

  absl::StatusOr<std::size_t> FindUniqueColumn(std::string_view name,
                                               std::string_view purpose) const {
    ColumnIndices matches(std::from_range, index_.FindColumns(name));
    // A column that one feature matches exactly is no candidate for another.
    if (matches.size() > 1) {
      std::erase_if(matches, [&](std::size_t column) {
        const std::string& column_name = GetColumn(column).name;
        return column_name != name && std::ranges::contains(mapping_.feature_names, column_name);
      });
    }
    if (matches.empty()) return MakeColumnNotFoundError(name, purpose);
    if (matches.size() > 1) {
      return InvalidArgumentErrorf("columns {} and {} are both named {}", matches[0] + 1,
                                   matches[1] + 1, QuoteExcerpt(name));
    }
    return matches.front();
  }

  absl::StatusOr<std::size_t> AssignColumn(std::string_view name, std::string_view purpose) {
    SOM_ASSIGN_OR_RETURN(const std::size_t column, FindUniqueColumn(name, purpose));
    if (is_assigned_[column]) {
      return InvalidArgumentErrorf(
          "column {} is not available {}: it is ignored or has another role", QuoteExcerpt(name),
          purpose);
    }
    is_assigned_[column] = true;
    return column;
  }

  absl::StatusOr<ColumnMapping> MatchByName() {
    for (const std::string& name : mapping_.feature_names) {
      SOM_ASSIGN_OR_RETURN(mapping_.selection.features.emplace_back(),
                           AssignColumn(name, "for the model's feature"));
    }
    return std::move(mapping_);
  }

  absl::StatusOr<ColumnMapping> MatchByPosition() {
    const std::size_t feature_count = mapping_.feature_names.size();
    ColumnIndices columns = GetUnassignedColumns();
    std::erase_if(columns,
                  [&](auto column) { return GetColumn(column).kind == Column::Kind::kIndex; });
    if (columns.size() > feature_count) {
      // Default feature names are column indices, so no later column is a feature.
      const bool is_indexed = !table_->has_header() && AreDefaultNames(mapping_.feature_names);
      const auto may_be_categorical = [&](std::size_t column) {
        return !mapping_.selection.text_features.empty() && (!is_indexed || column < feature_count);
      };
      std::erase_if(columns, [&](auto column) {
        const Column::Kind kind = GetColumn(column).kind;
        return kind == Column::Kind::kText ? !may_be_categorical(column)
                                           : kind != Column::Kind::kNumeric;
      });
    }
    if (columns.size() != feature_count) {
      return InvalidArgumentErrorf(
          "the model has {} features, but the table has {} column{} to match by position{}",
          feature_count, columns.size(), columns.size() == 1 ? "" : "s",
          columns.size() > feature_count ? "; exclude the others with --ignore" : "");
    }
    if (table_->has_header()) {
      mapping_.diagnostics.push_back(
          "the model's features have no names, so they are matched by position to " +
          FormatColumnNames(columns));
    } else if (feature_count > 1 && !AreDefaultNames(mapping_.feature_names)) {
      // Retraining preserves the feature order, so it may not be that of the latest training table.
      mapping_.diagnostics.push_back(
          std::format("the table has no header, so its column order is ambiguous; assuming {} "
                      "(specify --columns to state the order)",
                      FormatNameList(mapping_.feature_names)));
    }
    mapping_.selection.features = std::move(columns);
    return std::move(mapping_);
  }

  const Table* table_;
  ColumnIndex index_;
  std::vector<bool> is_assigned_;
  std::map<std::size_t, Column::Kind> forced_kinds_;  // By column index.
  ColumnMapping mapping_;
};

}  // namespace

absl::StatusOr<ColumnMapping> SelectTrainingColumns(const Table& table, const ColumnRoles& roles) {
  ColumnSelector selector(table);
  SOM_RETURN_IF_ERROR(selector.AssignRoles(roles));
  return selector.SelectForTraining(roles.served_features);
}

absl::StatusOr<ColumnMapping> SelectModelColumns(const Table& table, const ColumnRoles& roles,
                                                 const FeatureList& features) {
  ColumnSelector selector(table);
  SOM_RETURN_IF_ERROR(selector.AssignRoles(roles));
  return selector.SelectForModel(features);
}

}  // namespace som::client
