#pragma once

#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <memory>

#include "server/handlers/method_table.h"
#include "server/metrics/server_metrics.h"
#include "server/rpc/request_limits.h"
#include "server/util/concurrency_limiter.h"
#include "server/util/memory_budget.h"

namespace som::server {

class JobScheduler;
class Registry;

// Server state that handlers operate on. Thread-safe.
struct Backend {
  Registry& registry;
  JobScheduler& jobs;
  MemoryBudget& memory;
  RequestLimits limits;
  tbb::task_arena search_arena;        // Thread pool shared by all large lookups.
  ConcurrencyLimiter view_limiter{2};  // For views, clusters, reports and exports.
  ConcurrencyLimiter scrape_limiter{1};
  std::shared_ptr<ServerMetrics> metrics = std::make_shared<ServerMetrics>(GetMethodTable());
  std::atomic<bool> is_draining = false;  // Health is NOT_SERVING; calls are still accepted.
  std::atomic<bool> is_closing = false;   // New calls are no longer accepted.
};

}  // namespace som::server
