#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/model/model.h"
#include "server/jobs/job_event.h"

namespace som::server {

// The events of one job. Readers receive copies, so a slow reader never blocks training.
// Thread-safe.
class JobEventLog {
 public:
  static constexpr std::size_t kMaxBatchSize = 256;

  explicit JobEventLog(JobEvent initial_event);

  // Returns up to kMaxBatchSize events from `start_index`, or none if `timeout` expires first. To
  // continue, pass the last returned index plus one. Skips events removed by Compact. A finished
  // job returns its terminal event even if `start_index` is past it.
  std::vector<JobEvent> ReadEvents(std::uint64_t start_index,
                                   std::chrono::milliseconds timeout) const;
  JobEvent GetLatestEvent() const;
  JobEvent WaitForTerminalEvent() const;
  // Blocks until the job finishes or `timeout` expires. Non-terminal events do not wake the caller.
  void WaitForCompletion(std::chrono::milliseconds timeout) const;

  // Returns a copy of the latest event with `index` incremented and `warnings` cleared.
  JobEvent MakeNextEvent() const;
  void Append(JobEvent event);
  // Discards all events except the latest.
  void Compact();
  std::size_t size() const;

  // Returns a recent snapshot of the model, without hits, during training; otherwise null.
  std::shared_ptr<const Model> GetPreview() const;
  void SetPreview(std::shared_ptr<const Model> model);

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable event_appended_;
  mutable std::condition_variable job_finished_;
  std::vector<JobEvent> events_;  // Never empty.
  std::shared_ptr<const Model> preview_;
};

}  // namespace som::server
