#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <istream>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "som/client/options.h"
#include "som/client/rows.h"
#include "som/v1/lookup.pb.h"
#include "som/v1/model.pb.h"
#include "som/v1/monitoring.pb.h"
#include "som/v1/training.pb.h"
#include "som/v1/views.pb.h"

namespace som::client {

class Call;
class Channel;

// Callback for each message of a stream. Returning an error cancels the call, which then returns
// that error.
template <typename Message>
using Listener = std::function<absl::Status(const Message&)>;

// A bidirectional stream with one response per Send(), which avoids per-call setup cost. Not
// thread-safe and never retried: after an error, open a new stream.
template <typename Request, typename Response>
class Stream {
 public:
  Stream(std::unique_ptr<Call> call, Request request);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  // Sends `rows` as one message. May be called several times before Receive().
  absl::Status Send(const Rows& rows);
  absl::StatusOr<Response> Receive();

 private:
  std::unique_ptr<Call> call_;
  Request request_;
};

using BmuStream = Stream<v1::FindBmuRequest, v1::FindBmuResponse>;
using ScoreStream = Stream<v1::ScoreRequest, v1::ScoreResponse>;

// A client for one somd server. Thread-safe; copies share the connection.
//
// The .proto files document the requests and responses. Rows are passed separately from the
// request, have no count limit, and are sent in chunks. A `version` of 0 selects the served
// version. Idempotent calls are retried while the server is UNAVAILABLE.
class Client {
 public:
  // Fails only for invalid `options`. Connects on the first call and reconnects automatically.
  static absl::StatusOr<Client> Create(const Options& options = Options::FromEnvironment());

  // Returns a client that shares this connection and uses `timeout`.
  Client WithTimeout(std::chrono::milliseconds timeout) const;

  // Runs the standard gRPC health check. Returns UNAVAILABLE if the server is shutting down.
  absl::Status CheckHealth() const;

  // Trains a model and returns the job's last event once the new version is persisted.
  absl::StatusOr<v1::JobEvent> Train(v1::TrainRequest request, const Rows& rows,
                                     const Listener<v1::JobEvent>& listener = {}) const;
  // Uploads `rows` and returns the job's first event. Retries never create a duplicate job.
  absl::StatusOr<v1::JobEvent> StartTraining(v1::TrainRequest request, RowSource& rows) const;
  absl::StatusOr<v1::JobEvent> StartTraining(v1::TrainRequest request, const Rows& rows) const;
  // Blocks until `job` ends, reconnecting as needed. `listener` receives each event exactly once.
  absl::StatusOr<v1::JobEvent> WatchJob(std::string_view job,
                                        const Listener<v1::JobEvent>& listener = {},
                                        std::uint64_t from_event = 0) const;
  absl::StatusOr<v1::JobEvent> CancelJob(std::string_view job) const;
  absl::StatusOr<v1::ListJobsResponse> ListJobs() const;

  // All rows use the same model version. An invalid row is reported in the response's `errors` and
  // does not fail the call.
  absl::StatusOr<v1::FindBmuResponse> FindBmu(std::string_view model, const Rows& rows) const;
  absl::StatusOr<v1::FindBmuResponse> FindBmu(v1::FindBmuRequest request, const Rows& rows) const;
  absl::StatusOr<v1::ScoreResponse> Score(std::string_view model, const Rows& rows) const;
  absl::StatusOr<v1::ScoreResponse> Score(v1::ScoreRequest request, const Rows& rows) const;
  absl::StatusOr<BmuStream> OpenBmuStream(v1::FindBmuRequest request) const;
  absl::StatusOr<ScoreStream> OpenScoreStream(v1::ScoreRequest request) const;

  absl::StatusOr<v1::ListModelsResponse> ListModels() const;
  absl::StatusOr<v1::ModelInfo> GetModel(std::string_view model, std::uint64_t version = 0) const;
  // Returns all cells, merged into one response. Each text column has one value per cell.
  absl::StatusOr<v1::GetCellsResponse> GetCells(std::string_view model,
                                                std::uint64_t version = 0) const;
  absl::Status DeleteModel(std::string_view model) const;
  absl::StatusOr<v1::ListVersionsResponse> ListVersions(std::string_view model) const;
  // A `version` of 0 selects the most recently staged version, or else the newest.
  absl::StatusOr<v1::ModelInfo> Promote(std::string_view model, std::uint64_t version = 0) const;
  absl::StatusOr<v1::ModelInfo> RollBack(std::string_view model) const;
  // Returns the complete file as one chunk, as do Plot() and GetReport().
  absl::StatusOr<v1::FileChunk> ExportModel(const v1::ExportModelRequest& request) const;
  absl::StatusOr<v1::ModelInfo> ImportModel(v1::ImportModelRequest request,
                                            std::istream& file) const;

  absl::StatusOr<v1::GetViewResponse> GetView(const v1::GetViewRequest& request) const;
  absl::StatusOr<v1::FileChunk> Plot(const v1::PlotRequest& request) const;
  absl::StatusOr<v1::FileChunk> GetReport(const v1::GetReportRequest& request) const;
  absl::StatusOr<v1::GetClustersResponse> GetClusters(const v1::GetClustersRequest& request) const;
  absl::StatusOr<v1::EvaluateResponse> Evaluate(const v1::EvaluateRequest& request,
                                                RowSource& rows) const;

  absl::StatusOr<v1::GetDriftResponse> GetDrift(std::string_view model) const;
  // Returns the last response. Versions published before an error are not rolled back.
  absl::StatusOr<v1::LearnResponse> Learn(const v1::LearnRequest& request, RowSource& rows,
                                          const Listener<v1::LearnResponse>& listener = {}) const;
  absl::StatusOr<v1::ModelInfo> Recalibrate(const v1::RecalibrateRequest& request,
                                            RowSource& rows) const;

 private:
  Client(std::shared_ptr<Channel> channel, std::chrono::milliseconds timeout);

  std::shared_ptr<Channel> channel_;
  std::chrono::milliseconds timeout_;
};

}  // namespace som::client
