#include "client/cli_common/table_source.h"

#include <algorithm>
#include <filesystem>
#include <format>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

#include "client/cli_common/console.h"
#include "core/util/status.h"

namespace som::client {
namespace {

bool IsRegularFile(const std::string& path) {
  std::error_code ignored_error;
  return std::filesystem::is_regular_file(path, ignored_error);
}

std::vector<std::string> ListRoleColumns(const ColumnRoles& roles) {
  std::vector<std::string> names = {roles.label, roles.weight};
  std::erase(names, "");
  names.append_range(roles.passthrough);
  names.append_range(roles.ignored);
  return names;
}

}  // namespace

bool TableArguments::IsStdinPipe() const { return path == "-" && !IsRegularFile("/dev/stdin"); }

TableSource::TableSource(TableArguments arguments, FeatureList features,
                         InvalidRowPolicy invalid_row_policy)
    : arguments_(std::move(arguments)),
      features_(std::move(features)),
      invalid_row_policy_(invalid_row_policy),
      is_regular_file_(arguments_.path != "-" && IsRegularFile(arguments_.path)) {}

absl::StatusOr<TableSource> TableSource::Open(TableArguments arguments, FeatureList features,
                                              InvalidRowPolicy invalid_row_policy) {
  TableSource source(std::move(arguments), std::move(features), invalid_row_policy);
  const absl::Status status = source.OpenTable();
  if (source.table_) {
    for (const std::string& diagnostic : source.table_->diagnostics()) {
      PrintToStderr(source.GetDisplayName() + ": " + diagnostic);
    }
  }
  SOM_RETURN_IF_ERROR(AnnotateStatus(source.GetDisplayName(), status));
  for (const std::string& diagnostic : source.column_mapping_.diagnostics) {
    PrintToStderr(source.GetDisplayName() + ": " + diagnostic);
  }
  return source;
}

absl::Status TableSource::OpenTable() {
  const ColumnRoles& roles = arguments_.roles;
  const bool is_streaming = invalid_row_policy_ == InvalidRowPolicy::kReportPerRow;
  const TableReadOptions options{
      .model_features = features_.names,
      .is_streaming = is_streaming,
      .expected_columns = is_streaming ? ListRoleColumns(roles) : std::vector<std::string>()};
  SOM_ASSIGN_OR_RETURN(table_, Table::Open(arguments_.path, arguments_.format, options));
  SOM_ASSIGN_OR_RETURN(column_mapping_, features_.names.empty()
                                            ? SelectTrainingColumns(*table_, roles)
                                            : SelectModelColumns(*table_, roles, features_));
  column_mapping_.selection.allow_invalid_rows = is_streaming;
  returned_row_count_ = 0;
  return absl::OkStatus();
}

std::string TableSource::GetDisplayName() const {
  return arguments_.path == "-" ? "standard input" : arguments_.path;
}

absl::Status TableSource::ReadBatch(TableBatch& batch, std::size_t max_rows) {
  const std::size_t row_limit =
      std::clamp(max_rows, 1UZ, ComputeRowsPerBatch(column_mapping_.feature_names.size()));
  return AnnotateStatus(GetDisplayName(),
                        table_->ReadBatch(column_mapping_.selection, row_limit, batch));
}

// Prefetches one batch from a regular file, but not from a pipe, where the read could block
// indefinitely.
absl::Status TableSource::LoadNextBatch() {
  TableBatch recycled_batch;
  if (prefetched_batch_.valid()) {
    recycled_batch = std::move(batch_);
    SOM_ASSIGN_OR_RETURN(batch_, prefetched_batch_.get());
  } else {
    SOM_RETURN_IF_ERROR(ReadBatch(batch_));
  }
  if (batch_.row_count == 0 || !is_regular_file_) return absl::OkStatus();
  const auto read_batch = [this](TableBatch batch) -> absl::StatusOr<TableBatch> {
    SOM_RETURN_IF_ERROR(ReadBatch(batch));
    return batch;
  };
  prefetched_batch_ = std::async(std::launch::async, read_batch, std::move(recycled_batch));
  return absl::OkStatus();
}

absl::StatusOr<Rows> TableSource::Next() {
  SOM_RETURN_IF_ERROR(LoadNextBatch());
  returned_row_count_ += batch_.row_count;
  if (returned_row_count_ == 0) {
    return InvalidArgumentErrorf("{}: table has no rows", GetDisplayName());
  }
  if (first_row_error_.empty() && !batch_.invalid_rows.empty()) {
    first_row_error_ = batch_.invalid_rows.front().message;
  }
  SetStatusLine(batch_.row_count > 0 ? std::format("read {} rows", returned_row_count_) : "");
  return ToRows(batch_, column_mapping_.feature_names);
}

bool TableSource::Rewind() {
  if (returned_row_count_ == 0) return true;
  prefetched_batch_ = {};
  return is_regular_file_ && OpenTable().ok();
}

std::size_t ComputeRowsPerBatch(std::size_t values_per_row) {
  constexpr std::size_t kMaxValuesPerBatch = std::size_t{1} << 17;
  return std::max(kMaxValuesPerBatch / values_per_row, 1UZ);
}

Rows ToRows(const TableBatch& batch, std::span<const std::string> features) {
  Rows rows{.features = features, .weights = batch.weights, .labels = batch.labels};
  std::visit(
      [&](const auto& values) {
        rows.values = std::span(values);
        rows.width = batch.row_count == 0 ? 0 : values.size() / batch.row_count;
      },
      batch.values);
  for (const auto& [feature_index, values] : batch.text_features) {
    rows.text_columns.push_back({.column = feature_index, .values = values});
  }
  return rows;
}

}  // namespace som::client
