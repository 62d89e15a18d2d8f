#include "server/metrics/server_metrics.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <ctime>
#include <fstream>
#include <limits>
#include <ranges>
#include <utility>

#include "server/jobs/job_scheduler.h"
#include "server/metrics/model_metrics.h"
#include "server/metrics/prometheus_writer.h"

namespace som::server {
namespace {

// Histogram bucket upper bounds in seconds, from a single-row lookup to a training run.
constexpr std::array kLatencyBounds = {25e-6,
                                       1e-4,
                                       2.5e-4,
                                       1e-3,
                                       2.5e-3,
                                       0.01,
                                       0.025,
                                       0.1,
                                       0.25,
                                       1.0,
                                       10.0,
                                       100.0,
                                       std::numeric_limits<double>::infinity()};

constexpr std::size_t kStatusCodeCount = std::to_underlying(absl::StatusCode::kUnauthenticated) + 1;

// Prometheus's rate() misses the first increment of a new series, so the series that alerts use are
// exported from zero.
constexpr std::array kAlwaysExportedCodes = {absl::StatusCode::kOk, absl::StatusCode::kInternal,
                                             absl::StatusCode::kResourceExhausted};

void CollectResourceMetrics(const MemoryBudget& memory, PrometheusWriter& writer) {
  writer.AddGauge({"somd_memory_reserved_bytes", "Memory reserved for models, jobs and calls."}, {},
                  memory.used_bytes());
  writer.AddGauge(
      {"somd_memory_limit_bytes", "Limit on reserved memory, above which requests are rejected."},
      {}, memory.limit_bytes());

  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    writer.AddGauge({"process_resident_memory_bytes", "Resident memory size in bytes."}, {},
                    resident_pages * sysconf(_SC_PAGESIZE));
  }
  writer.AddCounter({"process_cpu_seconds_total", "CPU time used, in user and kernel mode."}, {},
                    static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

}  // namespace

// Status code counts and latency histogram of the completed calls of one method.
class ServerMetrics::CallStats {
 public:
  void RecordCall(absl::StatusCode code, std::chrono::duration<double> duration) {
    const auto* const bucket = std::ranges::lower_bound(kLatencyBounds, duration.count());
    ++status_counts_[std::to_underlying(code)];
    ++bucket_counts_[bucket - kLatencyBounds.begin()];
    total_seconds_ += duration.count();
  }

  void CollectMetrics(const Method& method, PrometheusWriter& writer) const {
    const PrometheusWriter::Labels labels = {{"service", std::string(method.service)},
                                             {"method", std::string(method.name)}};
    for (const auto [code_index, count] : std::views::enumerate(status_counts_)) {
      const auto code = static_cast<absl::StatusCode>(code_index);
      if (count == 0 && !std::ranges::contains(kAlwaysExportedCodes, code)) continue;
      writer.AddCounter({"somd_calls_total", "Completed calls, by status code."},
                        {labels[0], labels[1], {"code", absl::StatusCodeToString(code)}}, count);
    }
    if (auto histogram = BuildLatencyHistogram(); histogram.sample_count > 0) {
      writer.AddHistogram({"somd_call_duration_seconds", "Call duration in seconds."}, labels,
                          std::move(histogram));
    }
  }

 private:
  prometheus::ClientMetric::Histogram BuildLatencyHistogram() const {
    prometheus::ClientMetric::Histogram histogram{.sample_sum = total_seconds_};
    for (const auto [bound, count] : std::views::zip(kLatencyBounds, bucket_counts_)) {
      histogram.sample_count += count;
      histogram.bucket.push_back(
          {.cumulative_count = histogram.sample_count, .upper_bound = bound});
    }
    return histogram;
  }

  std::array<std::atomic<std::uint64_t>, kStatusCodeCount> status_counts_{};
  std::array<std::atomic<std::uint64_t>, kLatencyBounds.size()> bucket_counts_{};
  std::atomic<double> total_seconds_ = 0;
};

ServerMetrics::ServerMetrics(std::span<const Method> methods, int regions_per_axis)
    : methods_(methods), regions_per_axis_(regions_per_axis), call_stats_(methods.size()) {}

ServerMetrics::~ServerMetrics() = default;

void ServerMetrics::RecordCall(const Method& method, absl::StatusCode code,
                               std::chrono::nanoseconds duration) {
  call_stats_[&method - methods_.data()].RecordCall(code, duration);
}

void ServerMetrics::RecordFinishedJob(JobState final_state) {
  ++finished_job_counts_[std::to_underlying(final_state)];
}

std::string ServerMetrics::RenderText(const Registry& registry, const JobScheduler& jobs,
                                      const MemoryBudget& memory) const {
  PrometheusWriter writer;
  for (const auto [method, stats] : std::views::zip(methods_, call_stats_)) {
    stats.CollectMetrics(method, writer);
  }
  CollectModelMetrics(registry, regions_per_axis_, writer);
  CollectJobMetrics(jobs, writer);
  CollectResourceMetrics(memory, writer);
  return writer.Serialize();
}

void ServerMetrics::CollectJobMetrics(const JobScheduler& jobs, PrometheusWriter& writer) const {
  using enum JobState;
  const std::vector<JobEvent> latest_events = jobs.ListJobs();
  for (const auto& [state, name] : {std::pair(kQueued, "queued"), {kRunning, "running"}}) {
    writer.AddGauge({"somd_jobs", "Queued and running training jobs."}, {{"state", name}},
                    std::ranges::count(latest_events, state, &JobEvent::state));
  }
  for (const auto& [state, name] :
       {std::pair(kSucceeded, "succeeded"), {kFailed, "failed"}, {kCancelled, "cancelled"}}) {
    writer.AddCounter({"somd_jobs_ended_total", "Finished training jobs, by final state."},
                      {{"state", name}}, finished_job_counts_[std::to_underlying(state)]);
  }
}

}  // namespace som::server
