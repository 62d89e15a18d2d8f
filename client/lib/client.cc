#include "som/client/client.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <functional>
#include <random>
#include <utility>

#include "client/lib/backoff.h"
#include "client/lib/call.h"
#include "client/lib/channel.h"
#include "client/lib/row_chunker.h"
#include "core/util/status.h"
#include "som/client/pipeline.h"

namespace som::client {
namespace {

// Calls RPC methods on a channel, with a timeout and a choice of retry policy.
class RpcInvoker {
 public:
  RpcInvoker(Channel& channel, Timeout timeout) : channel_(&channel), timeout_(timeout) {}

  // Calls `run_attempt(deadline)` while its error is retryable. All attempts share one deadline.
  auto RetryUntilDeadline(auto run_attempt) const {
    const Deadline deadline = ComputeDeadline(timeout_);
    Backoff backoff(*channel_, deadline);
    while (true) {
      auto result = run_attempt(deadline);
      if (!backoff.ShouldRetry(result.status())) return result;
    }
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> CallWithRetry(UnaryMethod<Request, Response> method,
                                         const Request& request) const {
    return RetryUntilDeadline(
        [&](Deadline deadline) { return channel_->CallUnary(method, request, deadline); });
  }

  // For RPCs that are not idempotent.
  template <typename Request, typename Response>
  absl::StatusOr<Response> CallWithoutRetry(UnaryMethod<Request, Response> method,
                                            const Request& request) const {
    const Deadline deadline = ComputeDeadline(timeout_);
    Backoff(*channel_, deadline).WaitForConnection();
    return channel_->CallUnary(method, request, deadline);
  }

  // Starts a stream that is never retried.
  auto OpenStream(auto method) const {
    Backoff(*channel_, ComputeDeadline(timeout_)).WaitForConnection();
    return channel_->StartStream(method, timeout_);
  }

  // Sends `request` and calls `run_attempt(call)`. Retries while its error is retryable.
  template <typename Request, typename Response>
  absl::StatusOr<Response> DownloadWithRetry(ServerStreamingMethod<Request, Response> method,
                                             const Request& request, auto run_attempt) const {
    const auto start_stream = [&] { return channel_->StartStream(method, request, timeout_); };
    return RetryStream(start_stream, run_attempt, /*rows=*/nullptr);
  }

  // Calls `run_attempt(call)` on a new stream. Retries while its error is retryable and `rows` can
  // be rewound.
  auto UploadWithRetry(auto method, RowSource& rows, auto run_attempt) const {
    const auto start_stream = [&] { return channel_->StartStream(method, timeout_); };
    return RetryStream(start_stream, run_attempt, &rows);
  }

 private:
  auto RetryStream(auto start_stream, auto run_attempt, RowSource* rows) const
      -> decltype(run_attempt(**start_stream())) {
    Backoff backoff(*channel_);
    backoff.WaitForConnection();
    while (true) {
      SOM_ASSIGN_OR_RETURN(const auto call, start_stream());
      auto result = run_attempt(*call);
      if (!backoff.ShouldRetry(result.status()) || (rows && !rows->Rewind())) return result;
    }
  }

  Channel* channel_;
  Timeout timeout_;
};

template <typename Request>
Request MakeModelRequest(std::string_view model) {
  Request request;
  request.set_model(std::string(model));
  return request;
}

template <typename Request>
Request MakeModelRequest(std::string_view model, std::uint64_t version) {
  auto request = MakeModelRequest<Request>(model);
  request.set_version(version);
  return request;
}

// Finishes a `call` that ended before an expected response. Always returns an error.
absl::Status FinishWithoutResponse(auto& call) {
  SOM_RETURN_IF_ERROR(call.Finish());
  return absl::InternalError("the server ended the call without a response");
}

template <typename Request, typename Response, typename GrpcStream>
absl::StatusOr<Response> ReadNextResponse(StreamingCall<Request, Response, GrpcStream>& call) {
  Response response;
  if (!call.Read(response)) return FinishWithoutResponse(call);
  return response;
}

template <typename Request, typename Response, typename GrpcStream>
absl::StatusOr<Response> ReadFinalResponse(StreamingCall<Request, Response, GrpcStream>& call) {
  SOM_ASSIGN_OR_RETURN(Response response, ReadNextResponse(call));
  SOM_RETURN_IF_ERROR(call.Finish());
  return response;
}

void MergeChunk(v1::FileChunk& merged, const v1::FileChunk& chunk) {
  merged.mutable_data()->append(chunk.data());
  merged.mutable_warnings()->MergeFrom(chunk.warnings());
}

// Every chunk lists the same text columns. The merged ones have no dictionary encoding.
void MergeChunk(v1::GetCellsResponse& merged, v1::GetCellsResponse& chunk) {
  for (int i = 0; i < chunk.text_columns_size(); ++i) {
    const v1::TextColumn& source = chunk.text_columns(i);
    v1::TextColumn& destination = i < merged.text_columns_size() ? *merged.mutable_text_columns(i)
                                                                 : *merged.add_text_columns();
    destination.set_column(source.column());
    if (source.indices().empty()) destination.mutable_values()->MergeFrom(source.values());
    for (const std::uint32_t index : source.indices()) {
      destination.add_values(source.values().at(static_cast<int>(index)));
    }
  }
  chunk.clear_text_columns();
  merged.MergeFrom(chunk);
  merged.clear_first_cell();
}

template <typename Request, typename Response>
absl::StatusOr<Response> DownloadChunks(const RpcInvoker& invoker,
                                        ServerStreamingMethod<Request, Response> method,
                                        const Request& request) {
  return invoker.DownloadWithRetry(method, request, [](auto& call) -> absl::StatusOr<Response> {
    Response merged;
    for (Response chunk; call.Read(chunk);) MergeChunk(merged, chunk);
    SOM_RETURN_IF_ERROR(call.Finish());
    return merged;
  });
}

// Sends the first chunk of `source` in `request` and the others in `subsequent_request`. Returns
// only client-side errors, and then does not half-close the stream, so that the server cannot treat
// the upload as complete.
template <typename Request>
absl::Status UploadRows(auto& call, Request request, RowSource& source,
                        const Request& subsequent_request = {},
                        const std::function<absl::Status()>& after_write = absl::OkStatus) {
  bool is_first_message = true;
  while (true) {
    SOM_ASSIGN_OR_RETURN(const Rows rows, source.Next());
    SOM_ASSIGN_OR_RETURN(const RowChunker chunker, RowChunker::Create(rows));
    if (chunker.chunk_count() == 0) break;
    for (std::size_t chunk = 0; chunk < chunker.chunk_count(); ++chunk) {
      chunker.CopyChunk(chunk, *request.mutable_rows());
      if (!call.Write(request)) return absl::OkStatus();
      if (std::exchange(is_first_message, false)) request = subsequent_request;
      SOM_RETURN_IF_ERROR(after_write());
    }
  }
  if (is_first_message) call.Write(request);
  call.CloseWrites();
  return absl::OkStatus();
}

// Sends the first chunk synchronously, then pins the remaining chunks to the model version in its
// response.
template <typename Request, typename Response>
absl::StatusOr<Response> CallInChunks(const RpcInvoker& invoker,
                                      UnaryMethod<Request, Response> method, Request request,
                                      const Rows& rows, std::size_t response_bytes_per_row) {
  SOM_ASSIGN_OR_RETURN(const RowChunker chunker, RowChunker::Create(rows, response_bytes_per_row));
  chunker.CopyChunk(0, *request.mutable_rows());
  SOM_ASSIGN_OR_RETURN(Response merged, invoker.CallWithRetry(method, request));
  if (chunker.chunk_count() <= 1) return merged;

  request.set_version(merged.version());
  request.clear_rows();
  Pipeline pipeline;
  for (std::size_t chunk = 1; chunk < chunker.chunk_count(); ++chunk) {
    const auto send_chunk = [&, chunk] {
      Request chunk_request = request;
      chunker.CopyChunk(chunk, *chunk_request.mutable_rows());
      return invoker.CallWithRetry(method, chunk_request);
    };
    const auto merge_response = [&merged,
                                 first_row = chunker.first_row(chunk)](Response chunk_response) {
      for (v1::RowError& error : *chunk_response.mutable_errors()) {
        error.set_row(static_cast<std::uint32_t>(first_row + error.row()));
      }
      merged.MergeFrom(chunk_response);
      return absl::OkStatus();
    };
    SOM_RETURN_IF_ERROR(pipeline.Push(send_chunk, merge_response));
  }
  SOM_RETURN_IF_ERROR(pipeline.Drain());
  return merged;
}

void EnsureRequestId(v1::TrainRequest& request) {
  if (!request.request_id().empty()) return;
  std::random_device random;
  request.set_request_id(
      std::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random()));
}

bool IsTerminalEvent(const v1::JobEvent& event) {
  return event.state() == v1::JOB_STATE_SUCCEEDED || event.state() == v1::JOB_STATE_FAILED ||
         event.state() == v1::JOB_STATE_CANCELLED;
}

}  // namespace

template <typename Request, typename Response>
Stream<Request, Response>::Stream(std::unique_ptr<Call> call, Request request)
    : call_(std::move(call)), request_(std::move(request)) {}

template <typename Request, typename Response>
Stream<Request, Response>::Stream(Stream&&) noexcept = default;

template <typename Request, typename Response>
Stream<Request, Response>& Stream<Request, Response>::operator=(Stream&&) noexcept = default;

template <typename Request, typename Response>
Stream<Request, Response>::~Stream() = default;

template <typename Request, typename Response>
absl::Status Stream<Request, Response>::Send(const Rows& rows) {
  SOM_ASSIGN_OR_RETURN(const RowChunker chunker, RowChunker::Create(rows));
  chunker.CopyAllRows(*request_.mutable_rows());
  auto& call = static_cast<BidiStreamingCall<Request, Response>&>(*call_);
  return call.Write(request_) ? absl::OkStatus() : FinishWithoutResponse(call);
}

template <typename Request, typename Response>
absl::StatusOr<Response> Stream<Request, Response>::Receive() {
  return ReadNextResponse(static_cast<BidiStreamingCall<Request, Response>&>(*call_));
}

template class Stream<v1::FindBmuRequest, v1::FindBmuResponse>;
template class Stream<v1::ScoreRequest, v1::ScoreResponse>;

Client::Client(std::shared_ptr<Channel> channel, Timeout timeout)
    : channel_(std::move(channel)),
      // The cap prevents clock overflow for a timeout such as milliseconds::max().
      timeout_(std::min<Timeout>(timeout, std::chrono::years(1))) {}

absl::StatusOr<Client> Client::Create(const Options& options) {
  SOM_ASSIGN_OR_RETURN(auto channel, Channel::Create(options));
  return Client(std::move(channel), options.timeout);
}

Client Client::WithTimeout(Timeout timeout) const { return {channel_, timeout}; }

absl::Status Client::CheckHealth() const {
  const auto check_health = [&](Deadline deadline) { return channel_->CheckHealth(deadline); };
  SOM_ASSIGN_OR_RETURN(const bool is_serving,
                       RpcInvoker(*channel_, timeout_).RetryUntilDeadline(check_health));
  if (is_serving) return absl::OkStatus();
  return absl::UnavailableError(std::format("somd at {} is not serving", channel_->server()));
}

absl::StatusOr<v1::JobEvent> Client::Train(v1::TrainRequest request, const Rows& rows,
                                           const Listener<v1::JobEvent>& listener) const {
  SOM_ASSIGN_OR_RETURN(const v1::JobEvent first_event, StartTraining(std::move(request), rows));
  return WatchJob(first_event.job(), listener);
}

absl::StatusOr<v1::JobEvent> Client::StartTraining(v1::TrainRequest request,
                                                   RowSource& rows) const {
  EnsureRequestId(request);
  const auto run_attempt = [&](auto& call) -> absl::StatusOr<v1::JobEvent> {
    SOM_RETURN_IF_ERROR(UploadRows(call, request, rows));
    return ReadNextResponse(call);
  };
  return RpcInvoker(*channel_, timeout_)
      .UploadWithRetry(&Stub::PrepareAsyncTrainStream, rows, run_attempt);
}

absl::StatusOr<v1::JobEvent> Client::StartTraining(v1::TrainRequest request,
                                                   const Rows& rows) const {
  SOM_ASSIGN_OR_RETURN(const RowChunker chunker, RowChunker::Create(rows));
  if (chunker.chunk_count() > 1) {
    MemorySource source(rows);
    return StartTraining(std::move(request), source);
  }
  EnsureRequestId(request);
  chunker.CopyAllRows(*request.mutable_rows());
  return RpcInvoker(*channel_, timeout_)
      .DownloadWithRetry(&Stub::PrepareAsyncTrain, request,
                         [](auto& call) { return ReadNextResponse(call); });
}

absl::StatusOr<v1::JobEvent> Client::WatchJob(std::string_view job,
                                              const Listener<v1::JobEvent>& listener,
                                              std::uint64_t from_event) const {
  v1::WatchJobRequest request;
  request.set_job(std::string(job));
  Backoff backoff(*channel_);
  while (true) {
    // An epoch can exceed any timeout. Replaying one event confirms that the server is responsive.
    request.set_from_event(from_event == 0 ? 0 : from_event - 1);
    SOM_ASSIGN_OR_RETURN(const auto call,
                         channel_->StartStream(&Stub::PrepareAsyncWatchJob, request, timeout_));
    v1::JobEvent last_event;
    for (v1::JobEvent event; call->Read(event); last_event = event) {
      if (event.index() < from_event && !IsTerminalEvent(event)) continue;
      from_event = event.index() + 1;
      backoff = Backoff(*channel_);
      if (listener) SOM_RETURN_IF_ERROR(listener(event));
    }
    absl::Status status = call->Finish();
    if (status.ok() || last_event.state() == v1::JOB_STATE_SUCCEEDED) return last_event;
    const bool is_idle_timeout = absl::IsDeadlineExceeded(status) && !last_event.job().empty();
    if (IsTerminalEvent(last_event) || !(is_idle_timeout || backoff.ShouldRetry(status))) {
      return status;
    }
  }
}

absl::StatusOr<v1::JobEvent> Client::CancelJob(std::string_view job) const {
  v1::CancelJobRequest request;
  request.set_job(std::string(job));
  return RpcInvoker(*channel_, timeout_).CallWithRetry(&Stub::PrepareAsyncCancelJob, request);
}

absl::StatusOr<v1::ListJobsResponse> Client::ListJobs() const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithRetry(&Stub::PrepareAsyncListJobs, v1::ListJobsRequest());
}

absl::StatusOr<v1::FindBmuResponse> Client::FindBmu(std::string_view model,
                                                    const Rows& rows) const {
  return FindBmu(MakeModelRequest<v1::FindBmuRequest>(model), rows);
}

absl::StatusOr<v1::FindBmuResponse> Client::FindBmu(v1::FindBmuRequest request,
                                                    const Rows& rows) const {
  const std::size_t response_bytes_per_row = 12UZ * std::max(request.k(), 1U);
  return CallInChunks(RpcInvoker(*channel_, timeout_), &Stub::PrepareAsyncFindBmu,
                      std::move(request), rows, response_bytes_per_row);
}

absl::StatusOr<v1::ScoreResponse> Client::Score(std::string_view model, const Rows& rows) const {
  return Score(MakeModelRequest<v1::ScoreRequest>(model), rows);
}

absl::StatusOr<v1::ScoreResponse> Client::Score(v1::ScoreRequest request, const Rows& rows) const {
  const std::size_t response_bytes_per_row = 48UZ * (1UZ + request.explain());
  return CallInChunks(RpcInvoker(*channel_, timeout_), &Stub::PrepareAsyncScore, std::move(request),
                      rows, response_bytes_per_row);
}

absl::StatusOr<BmuStream> Client::OpenBmuStream(v1::FindBmuRequest request) const {
  SOM_ASSIGN_OR_RETURN(
      auto call, RpcInvoker(*channel_, timeout_).OpenStream(&Stub::PrepareAsyncFindBmuStream));
  return BmuStream(std::move(call), std::move(request));
}

absl::StatusOr<ScoreStream> Client::OpenScoreStream(v1::ScoreRequest request) const {
  SOM_ASSIGN_OR_RETURN(auto call,
                       RpcInvoker(*channel_, timeout_).OpenStream(&Stub::PrepareAsyncScoreStream));
  return ScoreStream(std::move(call), std::move(request));
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels() const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithRetry(&Stub::PrepareAsyncListModels, v1::ListModelsRequest());
}

absl::StatusOr<v1::ModelInfo> Client::GetModel(std::string_view model,
                                               std::uint64_t version) const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithRetry(&Stub::PrepareAsyncGetModel,
                     MakeModelRequest<v1::GetModelRequest>(model, version));
}

absl::StatusOr<v1::GetCellsResponse> Client::GetCells(std::string_view model,
                                                      std::uint64_t version) const {
  return DownloadChunks(RpcInvoker(*channel_, timeout_), &Stub::PrepareAsyncGetCells,
                        MakeModelRequest<v1::GetCellsRequest>(model, version));
}

absl::Status Client::DeleteModel(std::string_view model) const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithoutRetry(&Stub::PrepareAsyncDeleteModel,
                        MakeModelRequest<v1::DeleteModelRequest>(model))
      .status();
}

absl::StatusOr<v1::ListVersionsResponse> Client::ListVersions(std::string_view model) const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithRetry(&Stub::PrepareAsyncListVersions,
                     MakeModelRequest<v1::ListVersionsRequest>(model));
}

absl::StatusOr<v1::ModelInfo> Client::Promote(std::string_view model, std::uint64_t version) const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithoutRetry(&Stub::PrepareAsyncPromote,
                        MakeModelRequest<v1::PromoteRequest>(model, version));
}

absl::StatusOr<v1::ModelInfo> Client::RollBack(std::string_view model) const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithoutRetry(&Stub::PrepareAsyncRollBack, MakeModelRequest<v1::RollBackRequest>(model));
}

absl::StatusOr<v1::FileChunk> Client::ExportModel(const v1::ExportModelRequest& request) const {
  return DownloadChunks(RpcInvoker(*channel_, timeout_), &Stub::PrepareAsyncExportModel, request);
}

absl::StatusOr<v1::ModelInfo> Client::ImportModel(v1::ImportModelRequest request,
                                                  std::istream& file) const {
  SOM_ASSIGN_OR_RETURN(const auto call,
                       RpcInvoker(*channel_, timeout_).OpenStream(&Stub::PrepareAsyncImportModel));
  do {
    std::string& data = *request.mutable_data();
    data.resize(kChunkBytes);
    file.read(data.data(), kChunkBytes);
    if (file.fail() && !file.eof()) return absl::DataLossError("cannot read the model file");
    data.resize(static_cast<std::size_t>(file.gcount()));
  } while (call->Write(request) && !file.eof());
  call->CloseWrites();
  return ReadFinalResponse(*call);
}

absl::StatusOr<v1::GetViewResponse> Client::GetView(const v1::GetViewRequest& request) const {
  return RpcInvoker(*channel_, timeout_).CallWithRetry(&Stub::PrepareAsyncGetView, request);
}

absl::StatusOr<v1::FileChunk> Client::Plot(const v1::PlotRequest& request) const {
  return DownloadChunks(RpcInvoker(*channel_, timeout_), &Stub::PrepareAsyncPlot, request);
}

absl::StatusOr<v1::FileChunk> Client::GetReport(const v1::GetReportRequest& request) const {
  return DownloadChunks(RpcInvoker(*channel_, timeout_), &Stub::PrepareAsyncGetReport, request);
}

absl::StatusOr<v1::GetClustersResponse> Client::GetClusters(
    const v1::GetClustersRequest& request) const {
  return RpcInvoker(*channel_, timeout_).CallWithRetry(&Stub::PrepareAsyncGetClusters, request);
}

absl::StatusOr<v1::EvaluateResponse> Client::Evaluate(const v1::EvaluateRequest& request,
                                                      RowSource& rows) const {
  const auto run_attempt = [&](auto& call) -> absl::StatusOr<v1::EvaluateResponse> {
    SOM_RETURN_IF_ERROR(UploadRows(call, request, rows));
    return ReadFinalResponse(call);
  };
  return RpcInvoker(*channel_, timeout_)
      .UploadWithRetry(&Stub::PrepareAsyncEvaluate, rows, run_attempt);
}

absl::StatusOr<v1::GetDriftResponse> Client::GetDrift(std::string_view model) const {
  return RpcInvoker(*channel_, timeout_)
      .CallWithRetry(&Stub::PrepareAsyncGetDrift, MakeModelRequest<v1::GetDriftRequest>(model));
}

absl::StatusOr<v1::LearnResponse> Client::Learn(const v1::LearnRequest& request, RowSource& rows,
                                                const Listener<v1::LearnResponse>& listener) const {
  SOM_ASSIGN_OR_RETURN(const auto call,
                       RpcInvoker(*channel_, timeout_).OpenStream(&Stub::PrepareAsyncLearn));
  v1::LearnResponse last_response;
  const auto read_responses = [&](bool wait) {
    for (v1::LearnResponse response; (wait || call->HasResponse()) && call->Read(response);) {
      last_response = response;
      if (listener) SOM_RETURN_IF_ERROR(listener(last_response));
    }
    return absl::OkStatus();
  };
  v1::LearnRequest subsequent_request;
  subsequent_request.set_accept_flagged(request.accept_flagged());
  SOM_RETURN_IF_ERROR(UploadRows(*call, request, rows, subsequent_request,
                                 [&] { return read_responses(/*wait=*/false); }));
  SOM_RETURN_IF_ERROR(read_responses(/*wait=*/true));
  SOM_RETURN_IF_ERROR(call->Finish());
  return last_response;
}

absl::StatusOr<v1::ModelInfo> Client::Recalibrate(const v1::RecalibrateRequest& request,
                                                  RowSource& rows) const {
  SOM_ASSIGN_OR_RETURN(const auto call,
                       RpcInvoker(*channel_, timeout_).OpenStream(&Stub::PrepareAsyncRecalibrate));
  SOM_RETURN_IF_ERROR(UploadRows(*call, request, rows));
  return ReadFinalResponse(*call);
}

}  // namespace som::client
