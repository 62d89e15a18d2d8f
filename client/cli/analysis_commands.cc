#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli_common/console.h"
#include "client/cli_common/message_format.h"
#include "client/table/csv_writer.h"
#include "core/util/file_util.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

using TextRows = std::vector<std::vector<std::string>>;

// A table opened with the features of one model version.
struct ModelTable {
  std::uint64_t version;
  TableSource source;
};

absl::StatusOr<ModelTable> OpenTableForModel(const Client& client,
                                             const CommandArguments& arguments,
                                             InvalidRowPolicy invalid_row_policy) {
  SOM_ASSIGN_OR_RETURN(const auto model, client.GetModel(arguments.model, arguments.version));
  SOM_ASSIGN_OR_RETURN(
      auto source, TableSource::Open(arguments.table, GetFeatureList(model), invalid_row_policy));
  return ModelTable{.version = model.version(), .source = std::move(source)};
}

// Prefers the parser's error message, since the server receives an unparsable row as all NaN.
template <typename Response>
void ReportFailedRows(const TableSource& source, Response& response) {
  if (!source.first_row_error().empty()) response.set_first_error(source.first_row_error());
  if (response.failed_rows() == 0) return;
  PrintToStderr(std::format("warning: {} row{} failed, such as {}", response.failed_rows(),
                            response.failed_rows() == 1 ? "" : "s", response.first_error()));
}

absl::StatusOr<std::string> FetchViewAsCsv(const Client& client, v1::GetViewRequest request) {
  SOM_ASSIGN_OR_RETURN(const auto model, client.GetModel(request.model(), request.version()));
  request.set_version(model.version());
  SOM_ASSIGN_OR_RETURN(const auto view, client.GetView(request));
  const std::int64_t grid_width = model.settings().grid().width();
  const bool is_per_epoch = request.view() == v1::VIEW_TRAINING_CURVE;
  CsvWriter csv;
  (is_per_epoch ? csv.WriteText("epoch") : csv.WriteText("cell").WriteText("x").WriteText("y"))
      .WriteText("value")
      .EndRow();
  for (int i = 0; i < view.values_size(); ++i) {
    (is_per_epoch ? csv.WriteInteger(i + 1)
                  : csv.WriteInteger(i).WriteInteger(i % grid_width).WriteInteger(i / grid_width));
    const double value = view.values(i);
    if (request.view() == v1::VIEW_LABELS && value >= 0) {
      csv.WriteText(model.labels(static_cast<int>(value))).EndRow();
    } else {
      csv.WriteDouble(value).EndRow();
    }
  }
  return csv.text();
}

// Escapes control characters when writing to a terminal, to prevent escape sequence injection.
absl::Status WriteDocument(const std::string& path, const std::string& text) {
  const bool is_terminal = path == "-" && isatty(STDOUT_FILENO) == 1;
  return WriteOutputFile(path, is_terminal ? EscapeControlCharacters(text, "\t\n") : text);
}

std::string FormatDriftReport(const v1::GetDriftResponse& drift) {
  std::string text = FormatTable({
      {"verdict", FormatEnum(drift.verdict())},
      {"reason", drift.summary()},
      {"version", std::to_string(drift.version())},
      {"rows", std::to_string(drift.rows())},
      {"size", FormatRounded(drift.size())},
      {"hits moved", FormatPercent(drift.moved_share())},
      {"alarm rate", std::format("{} (expected {})", FormatPercent(drift.alarm_rate()),
                                 FormatPercent(drift.expected_alarm_rate()))},
  });
  TextRows features = {{"FEATURE", "TRAINING MEAN", "LIVE MEAN", "SHIFT IN SD"}};
  for (const v1::FeatureShift& shift : drift.features()) {
    // The means of a category are its fractions of the rows.
    const auto format_mean = shift.has_category() ? FormatPercent : FormatRounded;
    const std::string category = shift.has_category() ? " = " + QuoteExcerpt(shift.category()) : "";
    features.push_back({shift.feature() + category, format_mean(shift.training_mean()),
                        format_mean(shift.live_mean()), FormatRounded(shift.shift())});
  }
  TextRows cells = {{"CELL", "TRAINING SHARE", "LIVE SHARE"}};
  for (const v1::CellShift& shift : drift.cells()) {
    cells.push_back({std::to_string(shift.cell()), FormatPercent(shift.training_share()),
                     FormatPercent(shift.live_share())});
  }
  if (features.size() > 1) text += '\n' + FormatTable(features);
  if (cells.size() > 1) text += '\n' + FormatTable(cells);
  return text;
}

}  // namespace

absl::Status RunEvaluate(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(auto table,
                       OpenTableForModel(client, arguments, InvalidRowPolicy::kReportPerRow));
  v1::EvaluateRequest request;
  request.set_model(arguments.model);
  request.set_version(table.version);
  SOM_ASSIGN_OR_RETURN(auto metrics, client.Evaluate(request, table.source));
  ReportFailedRows(table.source, metrics);
  TextRows output_rows = {
      {"version", std::to_string(metrics.version())},
      {"rows", std::to_string(metrics.rows())},
      {"quantization error", FormatRounded(metrics.quantization_error())},
      {"topographic error", FormatRounded(metrics.topographic_error())},
      {"empty cells", FormatPercent(metrics.empty_cell_share())},
  };
  if (metrics.has_accuracy()) {
    output_rows.push_back({"accuracy", FormatPercent(metrics.accuracy())});
  }
  return PrintResult(arguments.json, metrics, FormatTable(output_rows));
}

absl::Status RunClusters(const Client& client, const ClustersArguments& arguments) {
  v1::GetClustersRequest request;
  request.set_model(arguments.model);
  request.set_version(arguments.version);
  request.set_count(arguments.cluster_count);
  SOM_ASSIGN_OR_RETURN(const auto response, client.GetClusters(request));
  TextRows output_rows = {{"CLUSTER", "CELLS", "HITS", "LABEL", "WHAT SETS IT APART"}};
  for (const v1::Cluster& cluster : response.clusters()) {
    output_rows.push_back({std::to_string(output_rows.size() - 1), std::to_string(cluster.cells()),
                           FormatRounded(cluster.hits()), cluster.label(),
                           FormatDifferences(cluster.features())});
  }
  return PrintResult(arguments.json, response, FormatTable(output_rows));
}

absl::Status RunPlot(const Client& client, const PlotArguments& arguments) {
  using enum PlotArguments::Format;
  v1::PlotRequest request = arguments.request;
  v1::GetViewRequest& view = *request.mutable_view();
  view.set_model(arguments.model);
  view.set_version(arguments.version);
  if (view.view() == v1::VIEW_UNSPECIFIED && !view.feature().empty()) view.set_view(v1::VIEW_PLANE);

  PlotArguments::Format format = arguments.format;
  if (format == kAutomatic) {
    for (const std::string_view extension : {".png", ".jpg", ".jpeg", ".gif", ".pdf", ".eps"}) {
      if (arguments.path.ends_with(extension)) {
        return InvalidArgumentErrorf("image output must be SVG, got extension {}", extension);
      }
    }
    format = arguments.path.ends_with(".csv") ? kCsv : kSvg;
    if (arguments.path == "-" && IsTerminal(STDOUT_FILENO)) format = kTerminal;
  }
  if (format == kCsv) {
    SOM_ASSIGN_OR_RETURN(const std::string csv, FetchViewAsCsv(client, view));
    return WriteOutputFile(arguments.path, csv);
  }
  request.set_format(format == kSvg ? v1::PICTURE_FORMAT_SVG : v1::PICTURE_FORMAT_TERMINAL);
  if (request.columns() == 0) {
    request.set_columns(std::clamp<std::uint32_t>(GetTerminalWidth(STDOUT_FILENO), 20, 1000));
  }
  SOM_ASSIGN_OR_RETURN(const v1::FileChunk image, client.Plot(request));
  PrintWarnings(image.warnings());
  return format == kSvg ? WriteDocument(arguments.path, image.data())
                        : WriteOutputFile(arguments.path, image.data());
}

absl::Status RunReport(const Client& client, const ClustersArguments& arguments) {
  v1::GetReportRequest request;
  request.set_model(arguments.model);
  request.set_version(arguments.version);
  request.set_clusters(arguments.cluster_count);
  SOM_ASSIGN_OR_RETURN(const v1::FileChunk report, client.GetReport(request));
  PrintWarnings(report.warnings());
  return WriteDocument(arguments.path, report.data());
}

absl::Status RunDrift(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const auto drift, client.GetDrift(arguments.model));
  return PrintResult(arguments.json, drift, FormatDriftReport(drift));
}

absl::Status RunLearn(const Client& client, const LearnArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(auto table,
                       OpenTableForModel(client, arguments, InvalidRowPolicy::kReportPerRow));
  v1::LearnRequest request = arguments.request;
  request.set_model(arguments.model);
  const auto print_response = [&](const v1::LearnResponse& response) {
    SetStatusLine("");
    return PrintResult(
        arguments.json, response,
        std::format("{} version {}: learned {} rows, held back {}\n", arguments.model,
                    response.version(), response.learned_rows(), response.held_back_rows()));
  };
  SOM_ASSIGN_OR_RETURN(auto final_response, client.Learn(request, table.source, print_response));
  ReportFailedRows(table.source, final_response);
  return absl::OkStatus();
}

absl::Status RunRecalibrate(const Client& client, const RecalibrateArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(auto table, OpenTableForModel(client, arguments, InvalidRowPolicy::kAbort));
  v1::RecalibrateRequest request = arguments.request;
  request.set_model(arguments.model);
  request.set_version(arguments.version);
  SOM_ASSIGN_OR_RETURN(const auto model, client.Recalibrate(request, table.source));
  PrintWarnings(model.warnings());
  return PrintVersion(arguments.json, "published", model);
}

}  // namespace som::client
