#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli_common/console.h"
#include "client/cli_common/message_format.h"
#include "client/table/csv_writer.h"
#include "core/util/file_util.h"
#include "core/util/status.h"
#include "som/client/pipeline.h"

namespace som::client {
namespace {

// The RPC and CSV output format of `som bmu`.
struct BmuLookup {
  int k() const { return static_cast<int>(std::max(request.k(), 1U)); }

  absl::StatusOr<v1::FindBmuResponse> CallRpc(const Client& client, const Rows& rows) const {
    return client.FindBmu(request, rows);
  }

  std::vector<std::string> GetOutputColumns() const {
    std::vector<std::string> columns;
    for (int rank = 1; rank <= k(); ++rank) {
      for (const char* name : {"cell", "x", "y", "distance"}) {
        columns.push_back(rank == 1 ? name : std::format("{}_{}", name, rank));
      }
    }
    if (request.classify()) columns.insert(columns.end(), {"label", "label_share"});
    if (request.has_clusters()) columns.emplace_back("cluster");
    return columns;
  }

  void WriteRow(const v1::FindBmuResponse& response, int row, CsvWriter& csv) const {
    for (int i = row * k(); i < (row + 1) * k(); ++i) {
      const std::int64_t cell = response.cells(i);
      csv.WriteInteger(cell);
      if (cell < 0) {
        csv.WriteEmptyFields(2);
      } else {
        csv.WriteInteger(cell % response.grid_width()).WriteInteger(cell / response.grid_width());
      }
      csv.WriteDouble(response.distances(i));
    }
    if (request.classify()) {
      csv.WriteText(response.labels(row)).WriteDouble(response.label_shares(row));
    }
    if (request.has_clusters()) csv.WriteInteger(response.clusters(row));
  }

  v1::FindBmuRequest request;
};

// The RPC and CSV output format of `som score`.
struct ScoreLookup {
  int explained_feature_count() const { return static_cast<int>(request.explain()); }

  absl::StatusOr<v1::ScoreResponse> CallRpc(const Client& client, const Rows& rows) const {
    return client.Score(request, rows);
  }

  std::vector<std::string> GetOutputColumns() const {
    std::vector<std::string> columns = {"score", "p_value", "is_anomaly", "cell",
                                        "hits",  "rarity",  "distance"};
    for (int rank = 1; rank <= explained_feature_count(); ++rank) {
      for (const char* name : {"feature", "seen", "expected", "share"}) {
        columns.push_back(std::format("{}_{}", name, rank));
      }
    }
    if (explained_feature_count() > 0) {
      columns.insert(columns.end(), {"isolated_cell", "cell_features"});
    }
    return columns;
  }

  void WriteRow(const v1::ScoreResponse& response, int row, CsvWriter& csv) const {
    csv.WriteDouble(response.scores(row)).WriteDouble(response.p_values(row));
    csv.WriteBool(response.is_anomaly(row))
        .WriteInteger(response.cells(row))
        .WriteDouble(response.hits(row));
    csv.WriteDouble(response.rarities(row)).WriteDouble(response.distances(row));
    if (explained_feature_count() == 0) return;
    const v1::Explanation& explanation = response.explanations(row);
    for (const v1::Difference& difference : explanation.features()) {
      csv.WriteText(difference.feature());
      if (difference.has_seen_category()) {
        csv.WriteText(difference.seen_category()).WriteText(difference.expected_category());
      } else {
        csv.WriteDouble(difference.seen()).WriteDouble(difference.expected());
      }
      csv.WriteDouble(difference.share());
    }
    csv.WriteEmptyFields(
        4 * static_cast<std::size_t>(explained_feature_count() - explanation.features_size()));
    csv.WriteBool(explanation.isolated_cell())
        .WriteText(FormatDifferences(explanation.cell_features()));
  }

  v1::ScoreRequest request;
};

// The CSV output for one batch.
struct BatchResult {
  CsvWriter csv;
  std::size_t row_count = 0;
  std::size_t failed_row_count = 0;
};

std::string FormatCsvHeader(const TableSource& source, const std::vector<std::string>& columns) {
  CsvWriter csv;
  for (const std::size_t column : source.column_mapping().selection.passthrough) {
    const std::string& name = source.table().columns()[column].name;
    csv.WriteText(name == "error" || std::ranges::contains(columns, name) ? "input_" + name : name);
  }
  for (const std::string& name : columns) csv.WriteText(name);
  csv.WriteText("error").EndRow();
  return csv.text();
}

template <typename Lookup>
absl::StatusOr<BatchResult> ProcessBatch(const Client& client, const Lookup& lookup,
                                         const TableBatch& batch,
                                         std::span<const std::string> features,
                                         std::size_t output_column_count) {
  SOM_ASSIGN_OR_RETURN(const auto response, lookup.CallRpc(client, ToRows(batch, features)));
  std::vector<std::string_view> errors(batch.row_count);
  for (const v1::RowError& error : response.errors()) errors.at(error.row()) = error.message();
  // Prefers the parser's error message, since the server receives an unparsable row as all NaN.
  for (const InvalidRow& invalid_row : batch.invalid_rows) {
    errors[invalid_row.row_index] = invalid_row.message;
  }

  BatchResult result{.row_count = batch.row_count};
  const std::size_t passthrough_count = batch.passthrough_fields.size() / batch.row_count;
  for (std::size_t row = 0; row < batch.row_count; ++row) {
    for (std::size_t i = 0; i < passthrough_count; ++i) {
      result.csv.WriteText(batch.passthrough_fields[row * passthrough_count + i]);
    }
    if (errors[row].empty()) {
      lookup.WriteRow(response, static_cast<int>(row), result.csv);
    } else {
      result.csv.WriteEmptyFields(output_column_count);
      ++result.failed_row_count;
    }
    result.csv.WriteText(errors[row]).EndRow();
  }
  return result;
}

// Pipelines reading, RPCs and writing, with a bounded number of batches in memory.
template <typename Lookup>
absl::Status ProcessTable(const Client& client, const LookupArguments& arguments, Lookup lookup) {
  constexpr std::size_t kMaxOutputFieldsPerBatch = std::size_t{1} << 17;
  SOM_ASSIGN_OR_RETURN(const auto model, client.GetModel(arguments.model, arguments.version));
  lookup.request.set_model(arguments.model);
  // A file is pinned to one version. A pipe may outlive any version, so it uses the served one.
  lookup.request.set_version(arguments.table.IsStdinPipe() ? arguments.version : model.version());
  // Sends an all-NaN row first, so that the server rejects an invalid option before any output and
  // before the option determines an allocation size.
  const std::vector<double> nan_row(static_cast<std::size_t>(model.features_size()),
                                    std::numeric_limits<double>::quiet_NaN());
  Lookup validation_lookup = lookup;
  if constexpr (requires { validation_lookup.request.set_uncounted(true); }) {
    validation_lookup.request.set_uncounted(true);
  }
  SOM_RETURN_IF_ERROR(validation_lookup.CallRpc(client, {.values = nan_row}).status());

  SOM_ASSIGN_OR_RETURN(auto source, TableSource::Open(arguments.table, GetFeatureList(model),
                                                      InvalidRowPolicy::kReportPerRow));
  std::span<const std::string> features;
  if (lookup.request.version() == 0) features = source.column_mapping().feature_names;
  const std::vector<std::string> columns = lookup.GetOutputColumns();
  SOM_RETURN_IF_ERROR(WriteToStdout(FormatCsvHeader(source, columns)));

  std::size_t row_count = 0;
  std::size_t failed_row_count = 0;
  const auto print_result = [&](const BatchResult& result) {
    row_count += result.row_count;
    failed_row_count += result.failed_row_count;
    return WriteToStdout(result.csv.text());
  };
  Pipeline pipeline;
  while (true) {
    TableBatch batch;
    SOM_RETURN_IF_ERROR(source.ReadBatch(batch, kMaxOutputFieldsPerBatch / columns.size()));
    if (batch.row_count == 0) break;
    auto process_batch = [&, batch = std::move(batch)] {
      return ProcessBatch(client, lookup, batch, features, columns.size());
    };
    SOM_RETURN_IF_ERROR(pipeline.Push(std::move(process_batch), print_result));
    // Drains before blocking on input, so that an RPC failure is reported immediately.
    if (source.table().is_input_drained()) SOM_RETURN_IF_ERROR(pipeline.Drain());
  }
  SOM_RETURN_IF_ERROR(pipeline.Drain());

  if (failed_row_count == 0) return absl::OkStatus();
  const std::string summary =
      std::format("{} of {} rows failed; see the error column", failed_row_count, row_count);
  if (arguments.strict) return absl::InvalidArgumentError(summary);
  PrintToStderr("warning: " + summary);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunBmu(const Client& client, const BmuArguments& arguments) {
  return ProcessTable(client, arguments, BmuLookup{arguments.request});
}

absl::Status RunScore(const Client& client, const ScoreArguments& arguments) {
  ScoreLookup lookup{arguments.request};
  lookup.request.set_uncounted(!arguments.count_for_drift.value_or(arguments.table.IsStdinPipe()));
  return ProcessTable(client, arguments, std::move(lookup));
}

}  // namespace som::client
