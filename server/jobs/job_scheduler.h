#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/dataset/dataset_builder.h"
#include "core/dataset/training_options.h"
#include "server/jobs/job_event_log.h"
#include "server/registry/registry.h"
#include "server/util/memory_budget.h"

namespace som::server {

struct JobSchedulerOptions {
  std::size_t max_running_jobs = 2;
  std::size_t max_queued_jobs = 64;
  std::size_t max_finished_jobs = 1000;
  // Called with each job's terminal event, on an arbitrary thread.
  std::function<void(const JobEvent&)> on_finished;
};

struct JobRequest {
  std::string model_name;
  std::string request_id;  // Optional idempotency key.
  bool staged = false;
  TrainingOptions options;
  DatasetBuilder rows;
  std::size_t column_count = 0;   // Before feature selection.
  MemoryReservation reservation;  // Covers `rows`; Submit adds the memory for training.
};

// Trains models in the background, in FIFO order, and publishes them. Each job is persisted in the
// registry's data directory before it is accepted, so its result is available after a restart.
// Thread-safe.
class JobScheduler {
 public:
  // `registry` must outlive the scheduler.
  static absl::StatusOr<std::unique_ptr<JobScheduler>> Open(Registry& registry,
                                                            JobSchedulerOptions options = {});

  // Calls Stop with no grace period.
  ~JobScheduler();

  // Runs the admission checks that need no rows, so callers can fail before the upload. Returns the
  // log of the existing job with this `request_id`, or null if there is none.
  absl::StatusOr<std::shared_ptr<const JobEventLog>> CheckAdmission(
      std::string_view model_name, std::string_view request_id) const;
  // Enqueues a job and returns its log, or returns that of the job with the same `request_id`.
  absl::StatusOr<std::shared_ptr<const JobEventLog>> Submit(JobRequest request);

  absl::StatusOr<std::shared_ptr<const JobEventLog>> FindJob(std::string_view job_id) const;
  // Returns the latest event of each job, in submission order.
  std::vector<JobEvent> ListJobs() const;
  // Cancels the job, waits for it to finish and returns its terminal event. A job that is already
  // publishing succeeds.
  absl::StatusOr<JobEvent> Cancel(std::string_view job_id);

  // Rejects new jobs, waits until `deadline` for unfinished jobs, then aborts the rest. On return,
  // every job has a terminal event.
  void Stop(std::chrono::steady_clock::time_point deadline = {});

 private:
  class Queue;
  explicit JobScheduler(std::unique_ptr<Queue> queue);

  std::unique_ptr<Queue> queue_;
};

}  // namespace som::server
