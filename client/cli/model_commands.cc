#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <format>
#include <fstream>
#include <iostream>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli_common/console.h"
#include "client/cli_common/initial_codebook.h"
#include "client/cli_common/message_format.h"
#include "client/table/csv_writer.h"
#include "core/util/file_util.h"
#include "core/util/status.h"

namespace som::client {
namespace {

using TextRows = std::vector<std::vector<std::string>>;

std::string FormatGrid(const v1::Grid& grid) {
  std::string text =
      std::format("{}x{} {}", grid.width(), grid.height(), FormatEnum(grid.lattice()));
  if (grid.wrap_x()) text += " wrap-x";
  if (grid.wrap_y()) text += " wrap-y";
  return text;
}

std::string FormatSchedule(const v1::Schedule& schedule) {
  return std::format("{} to {}, {}", FormatRounded(schedule.start()), FormatRounded(schedule.end()),
                     FormatEnum(schedule.decay()));
}

std::string FormatScoringSettings(const v1::ScoringSettings& scoring) {
  return std::format("{}, false-alarm rate {}, contamination {}", FormatEnum(scoring.method()),
                     FormatPercent(scoring.false_alarm_rate()),
                     FormatPercent(scoring.contamination()));
}

std::string FormatCreateTime(const v1::ModelInfo& model) {
  const std::chrono::sys_seconds time(std::chrono::seconds(model.create_time().seconds()));
  return std::format("{:%FT%TZ}", time);
}

std::string FormatModelList(const google::protobuf::RepeatedPtrField<v1::ModelInfo>& models) {
  TextRows output_rows = {
      {"NAME", "VERSION", "SERVED", "GRID", "FEATURES", "ROWS", "QE", "TE", "ORIGIN", "CREATED"}};
  for (const v1::ModelInfo& model : models) {
    output_rows.push_back({model.name(), std::to_string(model.version()),
                           model.served() ? "yes" : "no", FormatGrid(model.settings().grid()),
                           std::to_string(model.features_size()), std::to_string(model.rows()),
                           FormatRounded(model.quantization_error()),
                           FormatRounded(model.topographic_error()), FormatEnum(model.origin()),
                           FormatCreateTime(model)});
  }
  return FormatTable(output_rows);
}

std::string FormatFeatureValues(const v1::FeatureInfo& info) {
  if (info.type() == v1::FEATURE_TYPE_CATEGORICAL) {
    return std::format("{} categor{}", info.categories_size(),
                       info.categories_size() == 1 ? "y" : "ies");
  }
  std::string text;
  for (const double sentinel : info.sentinels()) {
    text += std::format("{}{}", text.empty() ? "sentinels: " : ", ", sentinel);
  }
  return text;
}

std::string FormatFeatureTable(const v1::ModelInfo& model) {
  // An older server sends no `feature_infos`, and has only numeric features without transforms.
  TextRows output_rows = {{"FEATURE", "TYPE", "TRANSFORM", "VALUES"}};
  for (int i = 0; i < model.features_size(); ++i) {
    const v1::FeatureInfo& info = i < model.feature_infos_size()
                                      ? model.feature_infos(i)
                                      : v1::FeatureInfo::default_instance();
    output_rows.push_back(
        {model.features(i), FormatEnum(std::max(info.type(), v1::FEATURE_TYPE_NUMERIC)),
         FormatEnum(std::max(info.transform(), v1::TRANSFORM_NONE)), FormatFeatureValues(info)});
  }
  return FormatTable(output_rows);
}

std::string FormatModelDetails(const v1::ModelInfo& model) {
  const v1::TrainingSettings& settings = model.settings();
  const bool has_learning_rate = settings.algorithm() != v1::ALGORITHM_BATCH;
  const bool has_neighbourhood = settings.algorithm() != v1::ALGORITHM_COMPETITIVE;
  TextRows output_rows = {
      {"name", model.name()},
      {"version", std::format("{}, {}served", model.version(), model.served() ? "" : "not ")},
      {FormatEnum(model.origin()), FormatCreateTime(model)},
      {"features", absl::StrJoin(model.features(), ", ")},
      {"labels", absl::StrJoin(model.labels(), ", ")},
      {"rows", std::to_string(model.rows())},
      {"quantization error", FormatRounded(model.quantization_error())},
      {"topographic error", FormatRounded(model.topographic_error())},
      {"grid", FormatGrid(settings.grid())},
      {"metric", FormatEnum(settings.metric())},
      {"scaling", FormatEnum(settings.scaling())},
      {"feature weights",
       absl::StrJoin(settings.feature_weights(), ", ", absl::PairFormatter("="))},
      {"algorithm", FormatEnum(settings.algorithm())},
      {"epochs", std::to_string(settings.epochs())},
      {"neighbourhood", has_neighbourhood ? FormatEnum(settings.neighbourhood()) : ""},
      {"sigma", has_neighbourhood ? FormatSchedule(settings.sigma()) : ""},
      {"learning rate", has_learning_rate ? FormatSchedule(settings.learning_rate()) : ""},
      {"start", FormatEnum(settings.start())},
      {"seed", std::to_string(settings.seed())},
      {"score", FormatScoringSettings(settings.scoring())},
  };
  std::erase_if(output_rows, [](const auto& row) { return row.back().empty(); });
  for (const std::string& warning : model.warnings()) output_rows.push_back({"warning", warning});
  return FormatTable(output_rows) + '\n' + FormatFeatureTable(model);
}

void WriteCellsHeader(const v1::ModelInfo& model, bool include_labels, CsvWriter& csv) {
  std::vector<std::string_view> fixed_columns = {"cell", "x", "y", "hits"};
  if (include_labels) fixed_columns.insert(fixed_columns.end(), {"label", "label_share"});
  for (const std::string_view name : fixed_columns) csv.WriteText(name);
  for (const std::string& name : model.features()) {
    csv.WriteText(std::ranges::contains(fixed_columns, name) ? std::string(kFeaturePrefix) + name
                                                             : name);
  }
  csv.EndRow();
}

}  // namespace

absl::Status RunHealth(const Client& client, const CommandArguments& /*arguments*/) {
  SOM_RETURN_IF_ERROR(client.CheckHealth());
  return WriteToStdout("serving\n");
}

absl::Status RunList(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const auto response, client.ListModels());
  PrintWarnings(response.problems());
  return PrintResult(arguments.json, response, FormatModelList(response.models()));
}

absl::Status RunVersions(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const auto response, client.ListVersions(arguments.model));
  return PrintResult(arguments.json, response, FormatModelList(response.versions()));
}

absl::Status RunDescribe(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const auto model, client.GetModel(arguments.model, arguments.version));
  return PrintResult(arguments.json, model, FormatModelDetails(model));
}

absl::Status RunCells(const Client& client, const CellsArguments& arguments) {
  constexpr std::size_t kFlushBytes = std::size_t{1} << 18;
  SOM_ASSIGN_OR_RETURN(const auto cells, client.GetCells(arguments.model, arguments.version));
  if (arguments.include_labels && cells.labels().empty()) {
    return absl::FailedPreconditionError("the model has no labels; train it with --label");
  }
  const std::int64_t grid_width = cells.model().settings().grid().width();
  const int feature_count = cells.model().features_size();
  std::vector<const v1::TextColumn*> categories(feature_count);  // Null for a numeric feature.
  for (const v1::TextColumn& column : cells.text_columns()) {
    categories.at(column.column()) = &column;
  }
  CsvWriter csv;
  WriteCellsHeader(cells.model(), arguments.include_labels, csv);
  for (int cell = 0; cell < cells.hits_size(); ++cell) {
    csv.WriteInteger(cell)
        .WriteInteger(cell % grid_width)
        .WriteInteger(cell / grid_width)
        .WriteDouble(cells.hits(cell));
    if (arguments.include_labels) {
      csv.WriteText(cells.labels(cell)).WriteDouble(cells.label_shares(cell));
    }
    for (int i = 0; i < feature_count; ++i) {
      if (categories[i] != nullptr) {
        csv.WriteText(categories[i]->values(cell));
      } else {
        csv.WriteDouble(cells.values(cell * feature_count + i));
      }
    }
    csv.EndRow();
    if (csv.text().size() < kFlushBytes) continue;
    SOM_RETURN_IF_ERROR(WriteToStdout(csv.text()));
    csv.Clear();
  }
  return WriteToStdout(csv.text());
}

absl::Status RunDelete(const Client& client, const CommandArguments& arguments) {
  SOM_RETURN_IF_ERROR(client.DeleteModel(arguments.model));
  return WriteToStdout(std::format("deleted {}\n", arguments.model));
}

absl::Status RunPromote(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const auto model, client.Promote(arguments.model, arguments.version));
  return PrintVersion(arguments.json, "serving", model);
}

absl::Status RunRollBack(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const auto model, client.RollBack(arguments.model));
  return PrintVersion(arguments.json, "serving", model);
}

absl::Status RunExport(const Client& client, const ExportArguments& arguments) {
  v1::ExportModelRequest request = arguments.request;
  request.set_model(arguments.model);
  request.set_version(arguments.version);
  if (request.format() == v1::MODEL_FORMAT_UNSPECIFIED && arguments.path.ends_with(".cod")) {
    request.set_format(v1::MODEL_FORMAT_COD);
  }
  if (arguments.path == "-" && isatty(STDOUT_FILENO) == 1) {
    return InvalidArgumentErrorf(
        "cannot write a model file to a terminal; specify a FILE, or redirect the output");
  }
  SOM_ASSIGN_OR_RETURN(const v1::FileChunk file, client.ExportModel(request));
  PrintWarnings(file.warnings());
  return WriteOutputFile(arguments.path, file.data());
}

absl::Status RunImport(const Client& client, const ImportArguments& arguments) {
  v1::ImportModelRequest request = arguments.request;
  request.set_model(arguments.model);
  std::ifstream file;
  if (arguments.path == "-") {
    std::ios::sync_with_stdio(false);  // Otherwise std::cin reports a read error as EOF.
  } else if (file.open(arguments.path, std::ios::binary); !file) {
    return MakeErrnoError("open", arguments.path);
  }
  SOM_ASSIGN_OR_RETURN(const auto model,
                       client.ImportModel(request, file.is_open() ? file : std::cin));
  PrintWarnings(model.warnings());
  return PrintVersion(arguments.json, "imported", model);
}

}  // namespace som::client
