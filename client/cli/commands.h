#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "client/cli_common/arguments.h"
#include "som/client/client.h"

// The argument structs and entry points of the `som` commands. command_line.cc has the help text.
namespace som::client {

// training_commands.cc
struct WatchArguments : CommandArguments {
  std::uint64_t from_event = 0;
};
absl::Status RunTrain(const Client& client, const TrainArguments& arguments);
absl::Status RunWatch(const Client& client, const WatchArguments& arguments);
absl::Status RunCancel(const Client& client, const CommandArguments& arguments);
absl::Status RunJobs(const Client& client, const CommandArguments& arguments);

// scoring_commands.cc
struct LookupArguments : CommandArguments {
  bool strict = false;
};
struct BmuArguments : LookupArguments {
  v1::FindBmuRequest request;
};
struct ScoreArguments : LookupArguments {
  v1::ScoreRequest request;
  std::optional<bool> count_for_drift;
};
absl::Status RunBmu(const Client& client, const BmuArguments& arguments);
absl::Status RunScore(const Client& client, const ScoreArguments& arguments);

// model_commands.cc
struct CellsArguments : CommandArguments {
  bool include_labels = false;
};
struct ExportArguments : CommandArguments {
  v1::ExportModelRequest request;
};
struct ImportArguments : CommandArguments {
  v1::ImportModelRequest request;
};
absl::Status RunHealth(const Client& client, const CommandArguments& arguments);
absl::Status RunList(const Client& client, const CommandArguments& arguments);
absl::Status RunDescribe(const Client& client, const CommandArguments& arguments);
absl::Status RunCells(const Client& client, const CellsArguments& arguments);
absl::Status RunDelete(const Client& client, const CommandArguments& arguments);
absl::Status RunVersions(const Client& client, const CommandArguments& arguments);
absl::Status RunPromote(const Client& client, const CommandArguments& arguments);
absl::Status RunRollBack(const Client& client, const CommandArguments& arguments);
absl::Status RunExport(const Client& client, const ExportArguments& arguments);
absl::Status RunImport(const Client& client, const ImportArguments& arguments);

// analysis_commands.cc
struct ClustersArguments : CommandArguments {
  std::uint32_t cluster_count = 0;
};
struct PlotArguments : CommandArguments {
  enum class Format { kAutomatic, kSvg, kTerminal, kCsv };
  v1::PlotRequest request;
  Format format = Format::kAutomatic;
};
struct LearnArguments : CommandArguments {
  v1::LearnRequest request;
};
struct RecalibrateArguments : CommandArguments {
  v1::RecalibrateRequest request;
};
absl::Status RunEvaluate(const Client& client, const CommandArguments& arguments);
absl::Status RunClusters(const Client& client, const ClustersArguments& arguments);
absl::Status RunPlot(const Client& client, const PlotArguments& arguments);
absl::Status RunReport(const Client& client, const ClustersArguments& arguments);
absl::Status RunDrift(const Client& client, const CommandArguments& arguments);
absl::Status RunLearn(const Client& client, const LearnArguments& arguments);
absl::Status RunRecalibrate(const Client& client, const RecalibrateArguments& arguments);

}  // namespace som::client
