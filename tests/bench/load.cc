// Load generator for somd, using the generated gRPC stubs. Prints its results as one JSON object.

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <grpcpp/grpcpp.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <fstream>
#include <memory>
#include <print>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "som/v1/service.grpc.pb.h"

ABSL_FLAG(std::string, server, "", "Server address, as HOST:PORT");
ABSL_FLAG(std::string, model, "", "Name of the model to score with");
ABSL_FLAG(std::string, rows, "", "File of raw float32 values in row-major order");
ABSL_FLAG(size_t, width, 1, "Values per row");
ABSL_FLAG(std::string, call, "unary",
          "unary or stream (one row per call), empty (no rows), or bulk (all rows)");
ABSL_FLAG(int, clients, 1, "Number of clients, each with its own connection and thread");
ABSL_FLAG(double, rate, 0, "Total calls per second over all clients, or 0 for no limit");
ABSL_FLAG(double, seconds, 1, "Duration of the measurement");

namespace som::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Stub = v1::SomService::Stub;

constexpr size_t kValuesPerChunk = (1 << 20) / sizeof(float);
constexpr int kWarmUpCallCount = 20;

// Exits unless `condition` holds. The message is formatted only on failure.
template <typename... Args>
void CheckOrExit(bool condition, std::format_string<Args...> format, Args&&... args) {
  if (condition) return;
  std::println(stderr, "load: {}", std::format(format, std::forward<Args>(args)...));
  std::quick_exit(EXIT_FAILURE);
}

void CheckRpcStatus(const grpc::Status& status) {
  CheckOrExit(status.ok(), "{}", status.error_message());
}

size_t CountScores(const v1::ScoreResponse& response) {
  CheckOrExit(response.errors().empty(), "expected no row errors, got {}", response.errors_size());
  return response.scores_size();
}

void CheckSingleScore(const v1::ScoreResponse& response) {
  const size_t score_count = CountScores(response);
  CheckOrExit(score_count == 1, "expected 1 score, got {}", score_count);
}

std::vector<float> ReadFloats(const std::filesystem::path& path) {
  std::vector<float> values(std::filesystem::file_size(path) / sizeof(float));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(values.data()), std::span(values).size_bytes());
  CheckOrExit(file && !values.empty(), "cannot read float32 values from --rows={}", path.string());
  return values;
}

std::unique_ptr<Stub> CreateStub() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(-1);
  return v1::SomService::NewStub(grpc::CreateCustomChannel(
      absl::GetFlag(FLAGS_server), grpc::InsecureChannelCredentials(), arguments));
}

v1::ScoreRequest MakeEmptyRequest() {
  v1::ScoreRequest request;
  request.set_model(absl::GetFlag(FLAGS_model));
  request.mutable_rows()->set_width(absl::GetFlag(FLAGS_width));
  return request;
}

void SetRows(std::span<const float> values, v1::ScoreRequest& request) {
  request.mutable_rows()->mutable_floats()->Assign(values.begin(), values.end());
}

// Returns the time to score all rows over one stream, in 1 MiB messages.
Seconds TimeBulkScoring(Stub& stub, std::span<const float> values) {
  const size_t width = absl::GetFlag(FLAGS_width);
  const auto start = Clock::now();
  grpc::ClientContext context;
  const auto stream = stub.ScoreStream(&context);
  std::jthread writer([&] {
    v1::ScoreRequest request = MakeEmptyRequest();
    for (const auto chunk : values | std::views::chunk(kValuesPerChunk / width * width)) {
      SetRows(chunk, request);
      stream->Write(request);
    }
    stream->WritesDone();
  });
  size_t score_count = 0;
  for (v1::ScoreResponse response; stream->Read(&response);) score_count += CountScores(response);
  writer.join();
  CheckRpcStatus(stream->Finish());
  CheckOrExit(score_count * width == values.size(), "expected {} scores, got {}",
              values.size() / width, score_count);
  return Clock::now() - start;
}

void MeasureBulkScoring(std::span<const float> values) {
  const auto stub = CreateStub();
  const auto time_run = [&] { return TimeBulkScoring(*stub, values); };
  std::println(R"({{"seconds": {}}})", std::min({time_run(), time_run(), time_run()}).count());
}

// A connection that makes one call at a time, cycling through the rows in `values`.
class Client {
 public:
  Client(std::string_view call_type, std::span<const float> values) : values_(values) {
    if (call_type == "empty") call_method_ = &Client::CallEmpty;
    if (call_type == "unary") call_method_ = &Client::CallUnary;
    if (call_type == "stream") {
      call_method_ = &Client::CallStream;
      stream_ = stub_->ScoreStream(&stream_context_);
    }
    CheckOrExit(call_method_ != nullptr, "--call must be unary, stream, empty or bulk, got {}",
                call_type);
    for (int i = 0; i < kWarmUpCallCount; ++i) MakeCall();
  }

  void MakeCall() { (this->*call_method_)(); }

 private:
  // Measures RPC overhead: with no jobs on the server, the request and response are both empty.
  void CallEmpty() {
    grpc::ClientContext context;
    v1::ListJobsResponse response;
    CheckRpcStatus(stub_->ListJobs(&context, {}, &response));
    CheckOrExit(response.jobs().empty(), "--call=empty requires a server with no jobs, got {}",
                response.jobs_size());
  }

  void CallUnary() {
    grpc::ClientContext context;
    CheckRpcStatus(stub_->Score(&context, PrepareNextRequest(), &response_));
    CheckSingleScore(response_);
  }

  void CallStream() {
    if (!stream_->Write(PrepareNextRequest()) || !stream_->Read(&response_)) {
      CheckOrExit(false, "ScoreStream closed early: {}", stream_->Finish().error_message());
    }
    CheckSingleScore(response_);
  }

  const v1::ScoreRequest& PrepareNextRequest() {
    const size_t width = request_.rows().width();
    SetRows(values_.subspan(next_offset_, width), request_);
    next_offset_ = (next_offset_ + width) % values_.size();
    return request_;
  }

  std::span<const float> values_;
  size_t next_offset_ = 0;
  void (Client::*call_method_)() = nullptr;
  v1::ScoreRequest request_ = MakeEmptyRequest();
  v1::ScoreResponse response_;
  std::unique_ptr<Stub> stub_ = CreateStub();
  grpc::ClientContext stream_context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ScoreRequest, v1::ScoreResponse>> stream_;
};

// Makes one call per `interval`, and returns the latencies. A call that is delayed by its
// predecessor is timed from its scheduled time, which avoids coordinated omission.
std::vector<Seconds> CallAtFixedRate(Client& client, Clock::time_point first_call_time,
                                     Clock::time_point end, Clock::duration interval) {
  std::vector<Seconds> latencies;
  for (auto scheduled_time = first_call_time; scheduled_time < end; scheduled_time += interval) {
    auto start = scheduled_time;
    if (Clock::now() < scheduled_time) {
      std::this_thread::sleep_until(scheduled_time);
      start = Clock::now();  // Excludes the client's wake-up delay.
    }
    client.MakeCall();
    latencies.emplace_back(Clock::now() - start);
  }
  return latencies;
}

std::vector<Seconds> CallAtMaxRate(Client& client, Clock::time_point first_call_time,
                                   Clock::time_point end) {
  std::this_thread::sleep_until(first_call_time);
  std::vector<Seconds> latencies;
  for (auto start = Clock::now(); start < end; start = Clock::now()) {
    client.MakeCall();
    latencies.emplace_back(Clock::now() - start);
  }
  return latencies;
}

Clock::duration ToClockDuration(double seconds) {
  return std::chrono::round<Clock::duration>(Seconds(seconds));
}

void MeasureLatency(std::span<const float> values) {
  const int client_count = absl::GetFlag(FLAGS_clients);
  const double rate = absl::GetFlag(FLAGS_rate);
  std::vector<std::unique_ptr<Client>> clients(client_count);
  for (auto& client : clients) client = std::make_unique<Client>(absl::GetFlag(FLAGS_call), values);

  const auto start = Clock::now() + std::chrono::milliseconds(100);  // Thread startup.
  const auto end = start + ToClockDuration(absl::GetFlag(FLAGS_seconds));
  std::vector<std::vector<Seconds>> latencies_by_client(client_count);
  std::vector<std::jthread> threads;
  threads.reserve(client_count);
  for (int i = 0; i < client_count; ++i) {
    threads.emplace_back([&, i] {
      latencies_by_client[i] = rate > 0
                                   ? CallAtFixedRate(*clients[i], start + ToClockDuration(i / rate),
                                                     end, ToClockDuration(client_count / rate))
                                   : CallAtMaxRate(*clients[i], start, end);
    });
  }
  threads.clear();
  const Seconds elapsed = Clock::now() - start;

  auto latencies = latencies_by_client | std::views::join | std::ranges::to<std::vector>();
  std::ranges::sort(latencies);
  const auto get_percentile = [&](size_t percent) {
    return latencies.at(latencies.size() * percent / 100).count();
  };
  std::println(R"({{"p50": {}, "p99": {}, "calls_per_second": {}}})", get_percentile(50),
               get_percentile(99), latencies.size() / elapsed.count());
}

}  // namespace
}  // namespace som::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  prctl(PR_SET_TIMERSLACK, 1);  // The default timer slack is 50 microseconds.
  const std::vector<float> values = som::bench::ReadFloats(absl::GetFlag(FLAGS_rows));
  if (absl::GetFlag(FLAGS_call) == "bulk") {
    som::bench::MeasureBulkScoring(values);
  } else {
    som::bench::MeasureLatency(values);
  }
}
