#include <CLI/CLI.hpp>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <format>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/monitoring/drift_window.h"
#include "server/daemon.h"
#include "server/util/cgroup_limits.h"
#include "server/util/logging.h"

namespace som::server {
namespace {

constexpr std::size_t kMaxCountFlagValue = 1'000'000;

struct Flags {
  DaemonOptions daemon;
  std::string max_isa = "best";
  std::string log_format = "text";
  std::string log_level = "info";
};

void AddCountFlag(CLI::App& app, const char* name, auto& count, std::size_t max_value,
                  const char* help) {
  app.add_option(name, count, help)->check(CLI::Range(std::size_t{1}, max_value).description(""));
}

void AddSizeFlag(CLI::App& app, const char* name, std::size_t& bytes, std::size_t max_value,
                 const char* help) {
  app.add_option(name, bytes, help)
      ->check(CLI::Range(std::size_t{1} << 10U, max_value).description(""))
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("BYTES");
}

void AddDurationFlag(CLI::App& app, const char* name, std::chrono::duration<double>& duration,
                     double min_seconds, const char* help) {
  const auto set_duration = [&duration, name](double seconds) {
    if (std::isnan(seconds)) {
      throw CLI::ValidationError(name, "expected a number of seconds, got nan");
    }
    duration = std::chrono::duration<double>(seconds);
  };
  app.add_option_function<double>(name, set_duration, help)
      ->check(CLI::Range(min_seconds, 1e9).description(""))
      ->default_str(std::format("{}", duration.count()))
      ->type_name("SECONDS");
}

void AddGeneralFlags(CLI::App& app, Flags& flags) {
  DaemonOptions& options = flags.daemon;
  app.add_option("--listen", options.endpoint.address,
                 "gRPC listen address; port 0 selects a free port")
      ->type_name("HOST:PORT");
  app.add_option(
         "--http", options.http_address,
         "HTTP listen address for JSON, inference, metrics and the dashboard; off by default")
      ->type_name("HOST:PORT");
  app.add_option("--data-dir", options.registry.data_directory, "Model storage directory")
      ->type_name("DIR");
  app.add_flag("--read-only", options.registry.read_only,
               "Run as a read-only replica of the models that another somd writes");
  AddCountFlag(app, "--threads", options.registry.thread_count, 4096,
               "Threads per training job, and in the pool shared by large lookups");
  AddCountFlag(app, "--keep-versions", options.registry.keep_versions, kMaxCountFlagValue,
               "Number of versions to retain per model");
  app.add_option("--drift-window", options.registry.window_row_count,
                 "Number of recent rows used to detect drift")
      ->check(CLI::Range(DriftWindow::kMinCapacity, DriftWindow::kMaxCapacity).description(""));
  AddCountFlag(app, "--metrics-regions", options.metrics_regions_per_axis, 256,
               "Number of regions per map axis for which /metrics reports hits");
  AddDurationFlag(app, "--shutdown-delay", options.shutdown_delay, 0,
                  "Time to keep accepting calls after health changes to NOT_SERVING");
  AddDurationFlag(app, "--shutdown-timeout", options.shutdown_timeout, 0,
                  "Grace period for running calls and jobs after --shutdown-delay");
  app.add_option("--max-isa", flags.max_isa, "Widest SIMD instruction set to use")
      ->check(CLI::IsMember({"best", "avx2"}));
  app.add_option("--log-format", flags.log_format, "Format of the log on standard error")
      ->check(CLI::IsMember({"text", "json"}));
  app.add_option("--log-level", flags.log_level, "Minimum severity to log")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
}

void AddLimitFlags(CLI::App& app, DaemonOptions& options) {
  app.option_defaults()->group("Limits");
  RequestLimits& limits = options.limits;
  AddSizeFlag(app, "--max-memory", options.max_memory_bytes, std::size_t{1} << 60U,
              "Memory budget for models, jobs and calls, such as 4GiB");
  AddSizeFlag(app, "--max-message-size", limits.max_message_bytes, std::size_t{1} << 30U,
              "Maximum size of a request message");
  AddCountFlag(app, "--max-features", limits.max_features, kMaxFeatures, "Maximum columns per row");
  AddCountFlag(app, "--max-cells", limits.max_cells, kMaxCells, "Maximum cells per map");
  AddCountFlag(app, "--max-rows", limits.max_rows, kMaxRows,
               "Maximum rows per training job or recalibration");
  AddCountFlag(app, "--max-models", options.registry.max_models, kMaxCountFlagValue,
               "Maximum number of models");
  AddCountFlag(app, "--max-jobs", options.jobs.max_running_jobs, 256,
               "Maximum concurrent training jobs");
  AddCountFlag(app, "--max-queued-jobs", options.jobs.max_queued_jobs, kMaxCountFlagValue,
               "Maximum queued training jobs");
  AddCountFlag(app, "--max-calls", limits.max_calls, kMaxCountFlagValue,
               "Maximum concurrent unary calls");
  AddCountFlag(app, "--max-streams", limits.max_streams, kMaxCountFlagValue,
               "Maximum concurrent streaming calls");
  AddDurationFlag(app, "--idle-timeout", limits.idle_timeout, 0.1,
                  "Timeout for a call that is waiting for its client to send or read");
}

void AddAccessFlags(CLI::App& app, Endpoint& endpoint) {
  app.option_defaults()->group("Access");
  const auto add_file_flag = [&app](const char* name, std::string& path, const char* help) {
    app.add_option(name, path, help)
        ->check(CLI::Validator(CLI::ExistingFile).description(""))
        ->type_name("FILE");
  };
  add_file_flag("--tls-cert", endpoint.certificate_file,
                "Serve TLS with this PEM certificate chain");
  add_file_flag("--tls-key", endpoint.key_file, "PEM private key for --tls-cert");
  add_file_flag("--tls-client-ca", endpoint.client_ca_file,
                "Require client certificates signed by a CA in this PEM file");
  add_file_flag("--token-file", endpoint.token_file,
                "Require bearer tokens; each line is `read TOKEN` or `write TOKEN`");
  app.add_flag("--allow-unauthenticated", endpoint.allow_unauthenticated,
               "Allow a non-loopback address without tokens or client certificates");
}

void AddFlags(CLI::App& app, Flags& flags) {
  // Registered first, so that --version is handled before any other flag is validated.
  app.set_version_flag("--version", "somd " SOMD_VERSION);
  app.option_defaults()->always_capture_default()->take_last();
  AddGeneralFlags(app, flags);
  AddLimitFlags(app, flags.daemon);
  AddAccessFlags(app, flags.daemon.endpoint);
  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr() || option == app.get_version_ptr()) continue;
    const std::string name = absl::StrReplaceAll(option->get_lnames().front(), {{"-", "_"}});
    option->envname("SOMD_" + absl::AsciiStrToUpper(name));
  }
}

Flags MakeDefaultFlags() {
  Flags flags;
  flags.daemon.registry.data_directory = "somd-data";
  flags.daemon.registry.thread_count = GetAvailableCpuCount();
  // The remaining quarter is for the executable, thread stacks and network buffers.
  flags.daemon.max_memory_bytes = GetAvailableMemoryBytes() / 4 * 3;
  return flags;
}

}  // namespace
}  // namespace som::server

int main(int argc, char** argv) {
  namespace server = som::server;
  server::Flags flags = server::MakeDefaultFlags();
  CLI::App app("Trains, stores and serves self-organizing maps over gRPC and HTTP.", "somd");
  server::AddFlags(app, flags);
  CLI11_PARSE(app, argc, argv);

  server::InitializeLogging(
      flags.log_format == "json" ? server::LogFormat::kJson : server::LogFormat::kText,
      flags.log_level);
  if (flags.max_isa == "avx2") som::DisableAvx512();
  const absl::Status status = server::RunDaemon(std::move(flags.daemon));
  if (status.ok()) return EXIT_SUCCESS;
  server::Log(server::LogLevel::kError, std::string(status.message()));
  return EXIT_FAILURE;
}
