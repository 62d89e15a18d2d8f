#include <cstdint>
#include <format>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli_common/console.h"
#include "client/cli_common/initial_codebook.h"
#include "client/cli_common/message_format.h"
#include "client/cli_common/progress.h"
#include "client/cli_common/training_flags.h"
#include "core/util/file_util.h"
#include "core/util/status.h"

namespace som::client {
namespace {

absl::Status WatchJobUntilDone(const Client& client, const std::string& job_id,
                               std::uint64_t from_event, bool json) {
  const auto report_event = [json](const v1::JobEvent& event) {
    return ReportJobEvent(event, json);
  };
  SOM_ASSIGN_OR_RETURN(const v1::JobEvent final_event,
                       client.WatchJob(job_id, report_event, from_event));
  SetStatusLine("");
  if (json) return absl::OkStatus();
  return WriteToStdout(FormatTrainingSummary(
      std::format("{} version {}", final_event.model(), final_event.version()), final_event));
}

// Returns no features if `name` has no readable served version. Training reports an invalid name.
absl::StatusOr<FeatureList> FetchServedFeatures(const Client& client, const std::string& name) {
  const absl::StatusOr<v1::ModelInfo> model = client.GetModel(name);
  if (model.ok()) return GetFeatureList(*model);
  const absl::Status& status = model.status();
  const bool is_transient = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
                            absl::IsResourceExhausted(status);
  if (is_transient) return status;
  return FeatureList();
}

}  // namespace

absl::Status RunTrain(const Client& client, const TrainArguments& arguments) {
  v1::TrainRequest request = arguments.request;
  request.set_model(arguments.model);
  v1::TrainingSettings& settings = *request.mutable_settings();
  v1::ModelInfo start_model;
  if (!settings.start_model().empty()) {
    SOM_ASSIGN_OR_RETURN(start_model, client.GetModel(settings.start_model()));
  }
  TableArguments table = arguments.table;
  SOM_ASSIGN_OR_RETURN(table.roles.served_features, FetchServedFeatures(client, arguments.model));
  SOM_ASSIGN_OR_RETURN(auto source, TableSource::Open(std::move(table), GetFeatureList(start_model),
                                                      InvalidRowPolicy::kAbort));
  SetForcedFeatures(source.column_mapping().forced, settings);
  if (!arguments.start_cells_path.empty()) {
    SOM_RETURN_IF_ERROR(ReadInitialCodebook(arguments.start_cells_path,
                                            source.column_mapping().GetFeatureList(),
                                            *settings.mutable_start_cells()));
  }

  SOM_ASSIGN_OR_RETURN(const v1::JobEvent first_event,
                       client.StartTraining(std::move(request), source));
  if (arguments.detach) {
    PrintWarnings(first_event.warnings());
    return PrintResult(arguments.json, first_event, first_event.job() + '\n');
  }
  const ScopedInterruptHandler interrupt_handler([&] {
    PrintToStderr(std::format("cancelling job {}", first_event.job()));
    if (const auto final_event = client.CancelJob(first_event.job()); !final_event.ok()) {
      PrintToStderr(GetMessage(final_event.status()));
    }
  });
  absl::Status status = WatchJobUntilDone(client, first_event.job(), 0, arguments.json);
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
    PrintToStderr(
        std::format("the job may still be running; see `som watch {}`", first_event.job()));
  }
  return status;
}

absl::Status RunWatch(const Client& client, const WatchArguments& arguments) {
  return WatchJobUntilDone(client, arguments.job_id, arguments.from_event, arguments.json);
}

absl::Status RunCancel(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const v1::JobEvent final_event, client.CancelJob(arguments.job_id));
  return PrintResult(
      arguments.json, final_event,
      std::format("job {}: {}\n", final_event.job(), FormatEnum(final_event.state())));
}

absl::Status RunJobs(const Client& client, const CommandArguments& arguments) {
  SOM_ASSIGN_OR_RETURN(const v1::ListJobsResponse response, client.ListJobs());
  std::vector<std::vector<std::string>> rows = {{"JOB", "MODEL", "STATE", "EPOCH", "QE", "ERROR"}};
  for (const v1::JobEvent& job : response.jobs()) {
    rows.push_back({job.job(), job.model(), FormatEnum(job.state()),
                    std::format("{}/{}", job.epoch(), job.epochs()),
                    job.has_quantization_error() ? FormatRounded(job.quantization_error()) : "",
                    job.error()});
  }
  return PrintResult(arguments.json, response, FormatTable(rows));
}

}  // namespace som::client
