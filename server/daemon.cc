#include "server/daemon.h"

#include <oneapi/tbb/global_control.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <format>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "core/util/malloc_tuning.h"
#include "core/util/status.h"
#include "server/grpc/grpc_server.h"
#include "server/handlers/backend.h"
#include "server/handlers/method_table.h"
#include "server/handlers/server_call.h"
#include "server/http/http_server.h"
#include "server/rpc/token_auth.h"
#include "server/util/logging.h"

namespace som::server {
namespace {

// Blocks the returned signals in this thread and all threads started later, so that only
// WaitForSignal receives them.
sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // The system calls that raise these signals also return an error.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  return signals;
}

// Returns the signal number, or -1 after a timeout of one second.
int WaitForSignal(const sigset_t& signals) {
  constexpr timespec kTimeout{.tv_sec = 1};
  return sigtimedwait(&signals, nullptr, &kTimeout);
}

// Blocks until SIGTERM or SIGINT, reloading `token_file` (if not null) after each signal or
// timeout.
void WaitForShutdownSignal(const sigset_t& signals, TokenFile* token_file) {
  absl::Status previous_status;
  for (int signal = 0; signal != SIGTERM && signal != SIGINT; signal = WaitForSignal(signals)) {
    if (token_file == nullptr) continue;
    const absl::StatusOr<bool> changed = token_file->Reload();
    if (changed.value_or(false)) Log(LogLevel::kInfo, "reloaded the tokens");
    if (!changed.ok() && changed.status() != previous_status) {
      Log(LogLevel::kError,
          std::format("{}; the previous tokens remain active", GetMessage(changed.status())));
    }
    previous_status = changed.status();
  }
}

void LogFinishedJob(const JobEvent& event) {
  const std::string job_description = std::format("job {} for {}", event.job_id, event.model_name);
  if (event.state == JobState::kSucceeded) {
    Log(LogLevel::kInfo, std::format("{} stored version {}", job_description, event.version));
  } else if (event.state == JobState::kCancelled) {
    Log(LogLevel::kInfo, std::format("{} was cancelled", job_description));
  } else if (absl::IsInvalidArgument(event.status)) {  // The message may contain row data.
    Log(LogLevel::kWarning, std::format("{} failed on invalid input", job_description));
  } else {
    Log(LogLevel::kError, std::format("{} failed: {}", job_description, GetMessage(event.status)));
  }
}

std::optional<Endpoint> GetHttpEndpoint(const DaemonOptions& options) {
  if (options.http_address.empty()) return std::nullopt;
  Endpoint endpoint = options.endpoint;
  endpoint.address = options.http_address;
  return endpoint;
}

void LogStartup(const DaemonOptions& options, const Registry& registry) {
  for (const std::string& load_error : registry.GetLoadErrors()) Log(LogLevel::kError, load_error);
  Log(LogLevel::kInfo,
      std::format("loaded {} model(s) from {}; using up to {} thread(s) and {} MiB",
                  registry.ListModels().size(), options.registry.data_directory.string(),
                  options.registry.thread_count, options.max_memory_bytes >> 20U));
  const bool is_loopback_only = options.endpoint.is_loopback() &&
                                GetHttpEndpoint(options).value_or(options.endpoint).is_loopback();
  if (!is_loopback_only && options.endpoint.certificate_file.empty()) {
    Log(LogLevel::kWarning, "rows and tokens are sent unencrypted; see --tls-cert");
  }
}

void ShutDown(const DaemonOptions& options, Backend& backend, GrpcServer& grpc, HttpServer* http) {
  backend.is_draining = true;
  Log(LogLevel::kInfo, "shutting down");
  std::this_thread::sleep_for(options.shutdown_delay);
  backend.is_closing = true;
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(options.shutdown_timeout);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const std::jthread http_shutdown_thread([&] {
    if (http != nullptr) http->Stop(timeout);
  });
  grpc.Stop(timeout);
  backend.jobs.Stop(deadline);
}

absl::Status ServeUntilStopped(const DaemonOptions& options, const sigset_t& signals,
                               Backend& backend, TokenFile* token_file) {
  AdmissionController admission_controller(backend.limits, token_file, options.registry.read_only);
  ServerResources resources{.backend = backend, .admission_controller = admission_controller};
  SOM_ASSIGN_OR_RETURN(GrpcServer grpc, GrpcServer::Start(options.endpoint, resources));
  std::unique_ptr<HttpServer> http;
  if (const std::optional<Endpoint> endpoint = GetHttpEndpoint(options)) {
    SOM_ASSIGN_OR_RETURN(http, HttpServer::Start(*endpoint, resources));
    Log(LogLevel::kInfo, std::format("serving HTTP at {}", http->url()));
  }
  Log(LogLevel::kInfo, std::format("listening on {}", grpc.address()));

  WaitForShutdownSignal(signals, token_file);
  ShutDown(options, backend, grpc, http.get());
  Log(LogLevel::kInfo, "stopped");
  return absl::OkStatus();
}

}  // namespace

absl::Status RunDaemon(DaemonOptions options) {
  const sigset_t signals = BlockSignals();
  SOM_RETURN_IF_ERROR(ValidateEndpoint(options.endpoint));
  if (const auto http = GetHttpEndpoint(options)) {
    SOM_RETURN_IF_ERROR(ValidateEndpoint(*http, "--http"));
  }
  TokenFile token_file_storage(options.endpoint.token_file);
  TokenFile* const token_file = options.endpoint.token_file.empty() ? nullptr : &token_file_storage;
  if (token_file != nullptr) SOM_RETURN_IF_ERROR(token_file->Reload().status());

  const int thread_count = options.registry.thread_count;
  TuneAllocator(thread_count);
  const tbb::global_control parallelism_limit(tbb::global_control::max_allowed_parallelism,
                                              thread_count);
  MemoryBudget memory(options.max_memory_bytes, /*headroom_bytes=*/options.max_memory_bytes / 8);
  options.registry.replica_sync.on_change = std::bind_front(Log, LogLevel::kInfo);
  options.registry.replica_sync.on_error = std::bind_front(Log, LogLevel::kError);
  SOM_ASSIGN_OR_RETURN(const auto registry, Registry::Open(options.registry, memory));
  const auto metrics =
      std::make_shared<ServerMetrics>(GetMethodTable(), options.metrics_regions_per_axis);
  options.jobs.on_finished = [metrics](const JobEvent& event) {
    LogFinishedJob(event);
    metrics->RecordFinishedJob(event.state);
  };
  SOM_ASSIGN_OR_RETURN(const auto jobs, JobScheduler::Open(*registry, options.jobs));
  LogStartup(options, *registry);

  Backend backend{.registry = *registry,
                  .jobs = *jobs,
                  .memory = memory,
                  .limits = options.limits,
                  .search_arena{thread_count},
                  .view_limiter = ConcurrencyLimiter(std::max(thread_count, 2)),
                  .metrics = metrics};
  backend.search_arena.initialize();  // Keeps oneTBB startup out of the first call.
  return ServeUntilStopped(options, signals, backend, token_file);
}

}  // namespace som::server
