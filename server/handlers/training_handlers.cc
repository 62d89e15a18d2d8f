#include "server/handlers/training_handlers.h"

#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/io/rows_decoder.h"
#include "core/training/settings_conversion.h"
#include "core/util/status.h"
#include "server/jobs/job_scheduler.h"
#include "server/jobs/training_memory.h"
#include "server/registry/registry.h"

namespace som::server {
namespace {

absl::Status StreamJobEvents(const HandlerContext& context, const JobEventLog& job,
                             std::uint64_t next_index, ResponseStream<v1::JobEvent>& responses) {
  while (!context.stop_token.stop_requested()) {
    const std::vector<JobEvent> events = job.ReadEvents(next_index, std::chrono::milliseconds(100));
    for (const JobEvent& event : events) {
      SOM_RETURN_IF_ERROR(responses.Write(ToProto(event)));
      if (event.is_terminal()) return event.status;
      next_index = event.index + 1;
    }
    // Batch the events of short epochs; waking for each one would take CPU time from the trainer.
    if (!events.empty() && events.size() < JobEventLog::kMaxBatchSize) {
      job.WaitForCompletion(std::chrono::milliseconds(50));
    }
  }
  return MakeCallCancelledError();
}

absl::StatusOr<TrainingOptions> ResolveTrainingOptions(const Backend& backend,
                                                       const v1::TrainRequest& request) {
  const v1::TrainingSettings& settings = request.settings();
  SOM_RETURN_IF_ERROR(backend.limits.CheckCellCount(std::size_t{settings.grid().width()} *
                                                    settings.grid().height()));
  SOM_ASSIGN_OR_RETURN(TrainingOptions options,
                       ToTrainingOptions(settings, backend.limits.max_features));
  if (!settings.start_model().empty()) {
    SOM_ASSIGN_OR_RETURN(const ModelHandle start_handle,
                         backend.registry.FindVersion(settings.start_model()));
    options.start_model = {start_handle.version, &start_handle->model()};
  }
  if (const auto handle = backend.registry.FindCurrentVersion(request.model())) {
    const Model& served_model = (*handle)->model();
    options.served_schema = served_model.schema;
    options.scoring.method = options.scoring.method.value_or(served_model.scoring.method);
  }
  options.allow_new_features = request.allow_new_features();
  return options;
}

absl::StatusOr<JobRequest> MakeJobRequest(const Backend& backend,
                                          const v1::TrainRequest& first_request) {
  SOM_ASSIGN_OR_RETURN(TrainingOptions options, ResolveTrainingOptions(backend, first_request));
  SOM_ASSIGN_OR_RETURN(DatasetBuilder rows, DatasetBuilder::Create(options));
  return JobRequest{.model_name = first_request.model(),
                    .request_id = first_request.request_id(),
                    .staged = first_request.staged(),
                    .options = std::move(options),
                    .rows = std::move(rows),
                    .reservation = MemoryReservation(backend.memory)};
}

absl::Status AddTrainingRows(const RequestLimits& limits, const RowBatch& rows, JobRequest& job) {
  if (rows.size() == 0) return absl::OkStatus();
  SOM_RETURN_IF_ERROR(limits.CheckRowCount(job.rows.row_count() + rows.size()));
  SOM_RETURN_IF_ERROR(job.reservation.Resize(
      job.rows.size_bytes() + EstimateIngestionBytes(job.rows, rows), "the upload"));
  job.column_count = rows.width;
  SOM_RETURN_IF_ERROR(job.rows.AddRows(rows));
  // The size of the counted categories is known only now.
  return job.reservation.Resize(job.rows.size_bytes(), "the upload");
}

absl::Status ReadTrainingRows(const RequestLimits& limits,
                              RequestStream<v1::TrainRequest>& requests, JobRequest& job) {
  RowsDecoder decoder(limits.max_features);
  SOM_RETURN_IF_ERROR(requests.ForEach([&](const v1::TrainRequest& request) -> absl::Status {
    SOM_ASSIGN_OR_RETURN(const RowBatch rows, decoder.Decode(request.rows()));
    return AddTrainingRows(limits, rows, job);
  }));
  if (job.rows.row_count() == 0) return InvalidArgumentErrorf("there are no rows to train on");
  SOM_ASSIGN_OR_RETURN(const Grid grid, ResolveGrid(job.options, job.rows.row_count(),
                                                    job.rows.EstimateDimensionCount()));
  return limits.CheckCellCount(grid.cell_count());
}

absl::StatusOr<std::shared_ptr<const JobEventLog>> StartJob(
    const Backend& backend, RequestStream<v1::TrainRequest>& requests) {
  SOM_ASSIGN_OR_RETURN(const v1::TrainRequest* first_request, requests.ReadFirst());
  SOM_ASSIGN_OR_RETURN(auto existing_job, backend.jobs.CheckAdmission(first_request->model(),
                                                                      first_request->request_id()));
  if (existing_job != nullptr) {
    // Drain the upload: the client may not read a response until it has sent all its rows.
    SOM_RETURN_IF_ERROR(requests.ForEach([](const auto&) { return absl::OkStatus(); }));
    return existing_job;
  }
  SOM_ASSIGN_OR_RETURN(JobRequest job, MakeJobRequest(backend, *first_request));
  SOM_RETURN_IF_ERROR(ReadTrainingRows(backend.limits, requests, job));
  return backend.jobs.Submit(std::move(job));
}

}  // namespace

absl::Status Train(const HandlerContext& context, RequestStream<v1::TrainRequest>& requests,
                   ResponseStream<v1::JobEvent>& responses) {
  SOM_ASSIGN_OR_RETURN(const auto job, StartJob(context.backend, requests));
  return StreamJobEvents(context, *job, 0, responses);
}

absl::Status WatchJob(const HandlerContext& context, const v1::WatchJobRequest& request,
                      ResponseStream<v1::JobEvent>& responses) {
  SOM_ASSIGN_OR_RETURN(const auto job, context.backend.jobs.FindJob(request.job()));
  return StreamJobEvents(context, *job, request.from_event(), responses);
}

absl::Status CancelJob(const HandlerContext& context, const v1::CancelJobRequest& request,
                       v1::JobEvent& response) {
  SOM_ASSIGN_OR_RETURN(const JobEvent last_event, context.backend.jobs.Cancel(request.job()));
  response = ToProto(last_event);
  return absl::OkStatus();
}

absl::Status ListJobs(const HandlerContext& context, const v1::ListJobsRequest& /*request*/,
                      v1::ListJobsResponse& response) {
  for (const JobEvent& event : context.backend.jobs.ListJobs()) {
    *response.add_jobs() = ToProto(event);
  }
  return absl::OkStatus();
}

}  // namespace som::server
