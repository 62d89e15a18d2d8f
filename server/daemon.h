#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "server/jobs/job_scheduler.h"
#include "server/metrics/server_metrics.h"
#include "server/net/endpoint.h"
#include "server/registry/registry.h"
#include "server/rpc/request_limits.h"

namespace som::server {

// See docs/operations.md for the corresponding flags.
struct DaemonOptions {
  Endpoint endpoint;
  std::string http_address;  // Empty disables HTTP. The other `endpoint` fields also apply to HTTP.
  int metrics_regions_per_axis = ServerMetrics::kDefaultRegionsPerAxis;
  RequestLimits limits;
  std::size_t max_memory_bytes = 0;
  RegistryOptions registry;
  JobSchedulerOptions jobs;
  std::chrono::duration<double> shutdown_delay{0};
  std::chrono::duration<double> shutdown_timeout{10};
};

// Loads the models, serves them until SIGTERM or SIGINT, and shuts down. Must be called before any
// other thread is started, because it sets the signal mask.
absl::Status RunDaemon(DaemonOptions options);

}  // namespace som::server
