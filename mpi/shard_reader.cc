#include "mpi/shard_reader.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <system_error>
#include <variant>

#include "absl/strings/str_replace.h"
#include "client/cli_common/console.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::mpi {
namespace {

using client::ColumnMapping;
using client::Table;

std::string SubstituteRank(const std::string& input_path, std::size_t rank) {
  return absl::StrReplaceAll(input_path, {{std::string(kRankPlaceholder), std::to_string(rank)}});
}

// With fewer ranks than shards, the last shards of a pattern would be silently ignored.
void WarnAboutUnreadShards(std::span<const std::string> input_paths, std::size_t rank_count) {
  for (const std::string& input_path : input_paths) {
    const std::string unread_path = SubstituteRank(input_path, rank_count);
    if (std::error_code error;
        unread_path != input_path && std::filesystem::exists(unread_path, error)) {
      client::PrintToStderr(std::format("warning: {} is not read, since there is no rank {}",
                                        unread_path, rank_count));
    }
  }
}

// Returns a contiguous range of the literal paths, which preserves row order, and every path that
// contains kRankPlaceholder.
std::vector<std::string> GetLocalPaths(std::span<const std::string> input_paths,
                                       const Communicator& communicator) {
  const auto is_literal = [](const std::string& input_path) {
    return !input_path.contains(kRankPlaceholder);
  };
  const std::size_t literal_count = std::ranges::count_if(input_paths, is_literal);
  std::vector<std::string> paths;
  for (std::size_t literal_index = 0; const std::string& input_path : input_paths) {
    if (!is_literal(input_path)) {
      paths.push_back(SubstituteRank(input_path, communicator.rank()));
    } else if (literal_index++ * communicator.size() / literal_count == communicator.rank()) {
      paths.push_back(input_path);
    }
  }
  return paths;
}

absl::StatusOr<bool> IsNonEmptyFile(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size_bytes = std::filesystem::file_size(path, error);
  if (!error) return size_bytes > 0;
  if (path == "-" || error == std::errc::not_supported) {
    return InvalidArgumentErrorf("{}: a shard must be a regular file", path);
  }
  return InvalidArgumentErrorf("cannot read {}: {}", path, error.message());
}

// Fails if this shard has a column that the first shard excluded, so that the feature set
// does not depend on file order.
absl::Status ValidateNoFeatureIsDropped(const Table& table, const ColumnMapping& inferred,
                                        const ColumnMapping& selected) {
  std::vector<bool> is_selected(table.columns().size());
  for (const std::size_t column : selected.selection.features) is_selected[column] = true;
  for (const std::size_t column : inferred.selection.features) {
    if (is_selected[column]) continue;
    const auto& [name, kind] = table.columns()[column];
    return InvalidArgumentErrorf(
        "column {} has no {} values in the first shard; fix that shard, or exclude the column "
        "with --ignore",
        QuoteExcerpt(name), kind == client::Column::Kind::kText ? "text" : "numeric");
  }
  return absl::OkStatus();
}

// Returns the `mapping` of the only rank where it is not empty, without its column indices.
ColumnMapping GatherColumnMapping(const ColumnMapping& mapping, const Communicator& communicator) {
  return {
      .selection = {.text_features = communicator.AllGatherFlat(mapping.selection.text_features)},
      .feature_names = communicator.AllGatherFlat(mapping.feature_names),
      .forced = {.kept = communicator.AllGatherFlat(mapping.forced.kept),
                 .categorical = communicator.AllGatherFlat(mapping.forced.categorical),
                 .numeric = communicator.AllGatherFlat(mapping.forced.numeric)},
      .diagnostics = communicator.AllGatherFlat(mapping.diagnostics)};
}

// Makes reading fail if a column that is text in the first shard is numeric in this one.
void AddInferredTextColumns(const Table& table, const ColumnMapping& inferred,
                            ColumnMapping& selected) {
  client::ColumnSelection& selection = selected.selection;
  selection.inferred_text_columns = inferred.selection.inferred_text_columns;
  for (const std::size_t feature_index : selection.text_features) {
    const std::size_t column = selection.features[feature_index];
    const auto& [name, kind] = table.columns()[column];
    if (kind == client::Column::Kind::kNumeric &&
        !std::ranges::contains(selected.forced.categorical, name)) {
      selection.inferred_text_columns.push_back(column);
    }
  }
}

absl::Status AddBatch(const client::TableBatch& batch, std::size_t feature_count,
                      DatasetBuilder& builder) {
  const std::vector<std::string_view> labels(std::from_range, batch.labels);
  std::vector<std::vector<std::string_view>> texts;
  std::vector<TextColumn> text_columns;
  text_columns.reserve(batch.text_features.size());
  for (const auto& [feature_index, values] : batch.text_features) {
    text_columns.push_back(
        {.column = feature_index, .values = texts.emplace_back(std::from_range, values)});
  }
  RowBatch rows{.width = feature_count,
                .weights = batch.weights,
                .labels = labels,
                .text_columns = text_columns};
  std::visit([&](const auto& values) { rows.values = std::span(values); }, batch.values);
  return builder.AddRows(rows);
}

}  // namespace

absl::StatusOr<ShardReader> ShardReader::Open(std::span<const std::string> input_paths,
                                              const client::TableArguments& table_arguments,
                                              client::FeatureList features,
                                              const MpiCommunicator& communicator) {
  ShardReader reader(table_arguments, communicator);
  if (communicator.rank() + 1 == communicator.size()) {
    WarnAboutUnreadShards(input_paths, communicator.size());
  }
  for (const std::string& path : GetLocalPaths(input_paths, communicator)) {
    SOM_ASSIGN_OR_RETURN(const bool is_non_empty, IsNonEmptyFile(path));
    if (is_non_empty) reader.paths_.push_back(path);
  }
  reader.has_explicit_features_ = !features.names.empty();
  reader.first_shard_columns_ = {
      .selection = {.text_features = std::move(features.categorical_indices)},
      .feature_names = std::move(features.names)};
  if (!reader.has_explicit_features_) SOM_RETURN_IF_ERROR(reader.SynchronizeFeatures());
  return reader;
}

absl::Status ShardReader::SynchronizeFeatures() {
  for (std::size_t rank = 0; rank < communicator_->size(); ++rank) {
    for (const std::string& path : paths_) {
      if (rank != communicator_->rank() || !first_shard_columns_.feature_names.empty()) break;
      const absl::StatusOr<ColumnMapping> columns = InferColumnSelection(path);
      SOM_RETURN_IF_ERROR(AnnotateStatus(path, columns.status()));
      first_shard_columns_ = *columns;
      for (const std::string& diagnostic : first_shard_columns_.diagnostics) {
        client::PrintToStderr(std::format("{}: {}", path, diagnostic));
      }
    }
    first_shard_columns_ = GatherColumnMapping(first_shard_columns_, *communicator_);
    if (!first_shard_columns_.feature_names.empty()) return absl::OkStatus();
  }
  return InvalidArgumentErrorf("there are no rows to train on");
}

// Returns the columns that `som train` would select from `path` alone, or none if it has no rows.
absl::StatusOr<ColumnMapping> ShardReader::InferColumnSelection(const std::string& path) const {
  SOM_ASSIGN_OR_RETURN(const auto table, Table::Open(path, table_arguments_.format));
  SOM_ASSIGN_OR_RETURN(ColumnMapping columns,
                       SelectTrainingColumns(*table, table_arguments_.roles));
  columns.diagnostics.insert_range(columns.diagnostics.begin(), table->diagnostics());
  client::TableBatch batch;
  SOM_RETURN_IF_ERROR(table->ReadBatch(columns.selection, 1, batch));
  return batch.row_count > 0 ? columns : ColumnMapping();
}

absl::Status ShardReader::ReadAllShards(DatasetBuilder& builder) const {
  for (const std::string& path : paths_) {
    builder.BeginShard(path);
    SOM_RETURN_IF_ERROR(AnnotateStatus(path, ReadShard(path, builder)));
  }
  return absl::OkStatus();
}

absl::Status ShardReader::ReadShard(const std::string& path, DatasetBuilder& builder) const {
  const client::FeatureList features = GetFeatureList();
  SOM_ASSIGN_OR_RETURN(const auto table, Table::Open(path, table_arguments_.format,
                                                     {.model_features = features.names}));
  SOM_ASSIGN_OR_RETURN(ColumnMapping selected,
                       SelectModelColumns(*table, table_arguments_.roles, features));
  const ColumnMapping inferred =
      has_explicit_features_
          ? ColumnMapping()
          : SelectTrainingColumns(*table, table_arguments_.roles).value_or(ColumnMapping());
  if (!has_explicit_features_) AddInferredTextColumns(*table, inferred, selected);
  selected.diagnostics.append_range(table->diagnostics());
  for (const std::string& diagnostic : selected.diagnostics) {
    if (!std::ranges::contains(first_shard_columns_.diagnostics, diagnostic)) {
      client::PrintToStderr(std::format("{}: {}", path, diagnostic));
    }
  }

  const std::size_t feature_count = features.names.size();
  for (client::TableBatch batch;;) {
    SOM_RETURN_IF_ERROR(
        table->ReadBatch(selected.selection, client::ComputeRowsPerBatch(feature_count), batch));
    if (batch.row_count == 0) return absl::OkStatus();
    SOM_RETURN_IF_ERROR(ValidateNoFeatureIsDropped(*table, inferred, selected));
    SOM_RETURN_IF_ERROR(AddBatch(batch, feature_count, builder));
    communicator_->CheckForFailure();
  }
}

}  // namespace som::mpi
