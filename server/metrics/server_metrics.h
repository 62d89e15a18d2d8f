#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/jobs/job_event.h"
#include "server/rpc/method.h"
#include "server/util/memory_budget.h"

namespace som::server {

class JobScheduler;
class PrometheusWriter;
class Registry;

// The Prometheus metrics listed in docs/monitoring.md. Label values come only from the method table
// and from existing models, so clients cannot inflate label cardinality. Thread-safe.
class ServerMetrics {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";
  static constexpr int kDefaultRegionsPerAxis = 4;

  // Hits are aggregated into at most `regions_per_axis` x `regions_per_axis` regions per map.
  explicit ServerMetrics(std::span<const Method> methods,
                         int regions_per_axis = kDefaultRegionsPerAxis);
  ~ServerMetrics();

  // `method` must be an element of `methods`. Lock-free.
  void RecordCall(const Method& method, absl::StatusCode code, std::chrono::nanoseconds duration);
  void RecordFinishedJob(JobState final_state);

  std::string RenderText(const Registry& registry, const JobScheduler& jobs,
                         const MemoryBudget& memory) const;

 private:
  class CallStats;

  void CollectJobMetrics(const JobScheduler& jobs, PrometheusWriter& writer) const;

  std::span<const Method> methods_;
  int regions_per_axis_;
  std::vector<CallStats> call_stats_;                                // Per method.
  std::array<std::atomic<std::uint64_t>, 5> finished_job_counts_{};  // Per JobState.
};

}  // namespace som::server
