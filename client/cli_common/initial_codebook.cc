#include "client/cli_common/initial_codebook.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "client/cli_common/table_source.h"
#include "core/util/column_index.h"
#include "core/util/status.h"

namespace som::client {
namespace {

// Returns `features`, with each that matches a column after its kFeaturePrefix replaced by the name
// of that column. Such a column takes precedence over a fixed column that matches equally well.
std::vector<std::string> ResolvePrefixedColumns(const Table& table,
                                                std::vector<std::string> features) {
  ColumnIndex index;
  std::vector<std::string> prefixed_names;
  for (const Column& column : table.columns()) {
    if (column.name.starts_with(kFeaturePrefix) && !std::ranges::contains(features, column.name)) {
      index.AddColumn(column.name.substr(kFeaturePrefix.size()));
      prefixed_names.push_back(column.name);
    }
  }
  for (const Column& column : table.columns()) index.AddColumn(column.name);
  for (std::string& feature : features) {
    const auto matches = index.FindColumns(feature);
    if (!matches.empty() && matches.front() < prefixed_names.size()) {
      feature = prefixed_names[matches.front()];
    }
  }
  return features;
}

FeatureList RemoveAbsentTextFeatures(const Table& table, const FeatureList& features) {
  ColumnIndex index;
  for (const Column& column : table.columns()) index.AddColumn(column.name);
  FeatureList remaining;
  for (std::size_t i = 0; i < features.names.size(); ++i) {
    if (std::ranges::binary_search(features.categorical_indices, i)) {
      if (!index.HasColumn(features.names[i])) continue;
      remaining.categorical_indices.push_back(remaining.names.size());
    }
    remaining.names.push_back(features.names[i]);
  }
  return remaining;
}

}  // namespace

absl::Status ReadInitialCodebook(const std::string& path, const FeatureList& features,
                                 v1::Rows& cells) {
  if (path == "-") {
    return InvalidArgumentErrorf("--start-cells must be a file, got - (standard input)");
  }
  const auto table = Table::Open(path);  // TableSource reports the error, if there is one.
  FeatureList columns = table.ok() ? RemoveAbsentTextFeatures(**table, features) : features;
  cells.mutable_features()->Add(columns.names.begin(), columns.names.end());
  for (const std::size_t index : columns.categorical_indices) {
    cells.add_text_columns()->set_column(static_cast<std::uint32_t>(index));
  }
  if (table.ok()) columns.names = ResolvePrefixedColumns(**table, columns.names);
  SOM_ASSIGN_OR_RETURN(auto source,
                       TableSource::Open({.path = path}, columns, InvalidRowPolicy::kAbort));
  TableBatch batch;
  do {
    SOM_RETURN_IF_ERROR(source.ReadBatch(batch));
    std::visit(
        [&](const auto& values) { cells.mutable_doubles()->Add(values.begin(), values.end()); },
        batch.values);
    for (int i = 0; const auto& [feature_index, values] : batch.text_features) {
      cells.mutable_text_columns(i++)->mutable_values()->Add(values.begin(), values.end());
    }
  } while (batch.row_count > 0);
  return absl::OkStatus();
}

}  // namespace som::client
