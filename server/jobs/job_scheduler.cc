#include "server/jobs/job_scheduler.h"

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <format>
#include <mutex>
#include <optional>
#include <random>
#include <ranges>
#include <stop_token>
#include <thread>
#include <utility>

#include "core/util/status.h"
#include "server/jobs/job_runner.h"
#include "server/jobs/job_store.h"
#include "server/jobs/training_memory.h"

namespace som::server {
namespace {

constexpr std::size_t kMaxRequestIdBytes = 128;
// When finished jobs hold more events than this in total, older jobs retain only their terminal
// event.
constexpr std::size_t kMaxRetainedEvents = 200'000;

struct Job {
  explicit Job(const JobRecord& record)
      : id(record.event.job_id),
        model_name(record.event.model_name),
        sequence_number(record.sequence_number),
        request_id(record.request_id),
        log(std::make_shared<JobEventLog>(record.event)) {}

  std::string id;
  std::string model_name;
  std::uint64_t sequence_number;
  std::string request_id;
  std::shared_ptr<JobEventLog> log;
  std::stop_source stop_source;
  absl::Status stop_status;           // Set once, before stop is requested.
  std::optional<JobRequest> request;  // Set while the job is queued.
};

using JobList = std::deque<std::shared_ptr<Job>>;

std::string GenerateJobId() {
  std::random_device random;
  return std::format("{:08x}{:08x}", random(), random());
}

}  // namespace

// A job is in `all_jobs_` from Submit until eviction. The thread that removes it from
// `queued_jobs_` must call FinishJob, which adds it to `finished_jobs_`.
class JobScheduler::Queue {
 public:
  Queue(Registry& registry, JobSchedulerOptions options)
      : registry_(&registry), options_(std::move(options)), job_store_(registry) {}

  absl::Status Start() {
    if (registry_->options().read_only) return absl::OkStatus();
    SOM_ASSIGN_OR_RETURN(const std::vector<JobRecord> records, job_store_.RecoverRecords());
    for (const JobRecord& record : records) {
      finished_jobs_.push_back(all_jobs_.emplace_back(std::make_shared<Job>(record)));
      next_sequence_number_ = record.sequence_number + 1;
    }
    EvictFinishedJobs();
    for (std::size_t i = 0; i < options_.max_running_jobs; ++i) {
      worker_threads_.emplace_back([this](const std::stop_token& stop) { RunWorkerLoop(stop); });
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const JobEventLog>> CheckAdmission(
      std::string_view model_name, std::string_view request_id) const {
    if (request_id.size() > kMaxRequestIdBytes) {
      return InvalidArgumentErrorf("request_id must be at most {} bytes, got {}",
                                   kMaxRequestIdBytes, request_id.size());
    }
    const std::scoped_lock lock(mutex_);
    const auto existing = std::ranges::find(all_jobs_, request_id, &Job::request_id);
    if (!request_id.empty() && existing != all_jobs_.end()) {
      if ((*existing)->model_name == model_name) return (*existing)->log;
      return InvalidArgumentErrorf(
          "request_id {:?} was used to train model {:?}; use a unique request_id for each request",
          request_id, (*existing)->model_name);
    }
    SOM_RETURN_IF_ERROR(registry_->CheckCanPublish(model_name));
    if (is_stopping_) return absl::UnavailableError("the server is shutting down");
    if (unfinished_job_count() >= options_.max_running_jobs + options_.max_queued_jobs) {
      return absl::ResourceExhaustedError(std::format(
          "the queue of training jobs is at its limit of {}; try later or raise --max-queued-jobs",
          options_.max_queued_jobs));
    }
    return nullptr;
  }

  absl::StatusOr<std::shared_ptr<const JobEventLog>> Submit(JobRequest request) {
    const std::scoped_lock submit_lock(submit_mutex_);
    SOM_ASSIGN_OR_RETURN(auto existing, CheckAdmission(request.model_name, request.request_id));
    if (existing) return existing;
    SOM_ASSIGN_OR_RETURN(const std::size_t training_bytes, EstimateTrainingBytes(request));
    SOM_RETURN_IF_ERROR(
        request.reservation.Resize(request.rows.size_bytes() + training_bytes, "training"));

    const JobRecord record = {
        .sequence_number = next_sequence_number_++,
        .request_id = request.request_id,
        .event = {.job_id = GenerateJobId(), .model_name = request.model_name}};
    if (absl::Status status = job_store_.WriteRecord(record); !status.ok()) {
      job_store_.RemoveRecord(record.event.job_id);
      return status;
    }
    const auto job = std::make_shared<Job>(record);
    job->request = std::move(request);
    const std::scoped_lock lock(mutex_);
    all_jobs_.push_back(job);
    queued_jobs_.push_back(job);
    state_changed_.notify_all();
    return job->log;
  }

  absl::StatusOr<std::shared_ptr<Job>> FindJob(std::string_view job_id) const {
    const std::scoped_lock lock(mutex_);
    const auto it = std::ranges::find(all_jobs_, job_id, &Job::id);
    if (it != all_jobs_.end()) return *it;
    return absl::NotFoundError(
        std::format("job {:?} not found; only the last {} finished jobs are retained",
                    job_id.substr(0, kMaxRequestIdBytes), options_.max_finished_jobs));
  }

  JobList ListJobs() const {
    const std::scoped_lock lock(mutex_);
    return all_jobs_;
  }

  // Finishes a queued job immediately, or asks a running job to stop.
  void InterruptJob(const std::shared_ptr<Job>& job, const absl::Status& status) {
    {
      const std::scoped_lock lock(mutex_);
      if (job->stop_source.stop_requested()) return;
      job->stop_status = status;
      job->stop_source.request_stop();
      if (std::erase(queued_jobs_, job) == 0) return;
    }
    JobEvent terminal_event = job->log->MakeNextEvent();
    terminal_event.SetFinalStatus(status);
    FinishJob(job, terminal_event);
  }

  void Stop(std::chrono::steady_clock::time_point deadline) {
    {
      const std::scoped_lock lock(submit_mutex_, mutex_);
      is_stopping_ = true;
    }
    const auto is_idle = [this] { return unfinished_job_count() == 0; };
    std::unique_lock lock(mutex_);
    if (state_changed_.wait_until(lock, deadline, is_idle)) return;
    lock.unlock();
    // Interrupt in reverse order, so that no queued job starts on a worker that was just freed.
    for (const auto& job : ListJobs() | std::views::reverse) {
      InterruptJob(job, absl::AbortedError(
                            "the server shut down before the job finished; resubmit the job"));
    }
    lock.lock();
    state_changed_.wait(lock, is_idle);
  }

 private:
  std::size_t unfinished_job_count() const { return all_jobs_.size() - finished_jobs_.size(); }

  void RunWorkerLoop(const std::stop_token& stop) {
    while (const std::shared_ptr<Job> job = DequeueJob(stop)) {
      JobEvent terminal_event = TrainAndPublish(*std::move(job->request), *registry_, *job->log,
                                                job->stop_source.get_token());
      if (!terminal_event.status.ok() && job->stop_source.stop_requested()) {
        terminal_event.SetFinalStatus(job->stop_status);
      }
      FinishJob(job, terminal_event);
    }
  }

  std::shared_ptr<Job> DequeueJob(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!state_changed_.wait(lock, stop, [this] { return !queued_jobs_.empty(); })) return nullptr;
    std::shared_ptr<Job> job = std::move(queued_jobs_.front());
    queued_jobs_.pop_front();
    return job;
  }

  void FinishJob(const std::shared_ptr<Job>& job, const JobEvent& terminal_event) {
    job->request.reset();
    // If this write fails, recovery still infers success or failure from the manifest.
    job_store_
        .WriteRecord({.sequence_number = job->sequence_number,
                      .request_id = job->request_id,
                      .event = terminal_event})
        .IgnoreError();
    if (options_.on_finished) options_.on_finished(terminal_event);
    const std::scoped_lock lock(mutex_);
    job->log->Append(terminal_event);
    finished_jobs_.push_back(job);
    EvictFinishedJobs();
    state_changed_.notify_all();
  }

  void EvictFinishedJobs() {
    for (; finished_jobs_.size() > options_.max_finished_jobs; finished_jobs_.pop_front()) {
      job_store_.RemoveRecord(finished_jobs_.front()->id);
      std::erase(all_jobs_, finished_jobs_.front());
    }
    std::size_t event_count = 0;
    for (const auto& job : finished_jobs_ | std::views::reverse) {
      event_count += job->log->size();
      if (event_count > kMaxRetainedEvents) job->log->Compact();
    }
  }

  Registry* registry_;
  JobSchedulerOptions options_;
  JobStore job_store_;

  std::mutex submit_mutex_;  // Serializes Submit, so that `mutex_` is not held during disk writes.
  std::uint64_t next_sequence_number_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any state_changed_;
  JobList all_jobs_;       // In submission order.
  JobList queued_jobs_;    // In submission order.
  JobList finished_jobs_;  // In completion order.
  bool is_stopping_ = false;

  std::vector<std::jthread> worker_threads_;  // Last, so that it is destroyed first.
};

absl::StatusOr<std::unique_ptr<JobScheduler>> JobScheduler::Open(Registry& registry,
                                                                 JobSchedulerOptions options) {
  auto queue = std::make_unique<Queue>(registry, std::move(options));
  SOM_RETURN_IF_ERROR(queue->Start());
  return std::unique_ptr<JobScheduler>(new JobScheduler(std::move(queue)));
}

JobScheduler::JobScheduler(std::unique_ptr<Queue> queue) : queue_(std::move(queue)) {}

JobScheduler::~JobScheduler() { Stop(); }

absl::StatusOr<std::shared_ptr<const JobEventLog>> JobScheduler::CheckAdmission(
    std::string_view model_name, std::string_view request_id) const {
  return queue_->CheckAdmission(model_name, request_id);
}

absl::StatusOr<std::shared_ptr<const JobEventLog>> JobScheduler::Submit(JobRequest request) {
  return queue_->Submit(std::move(request));
}

absl::StatusOr<std::shared_ptr<const JobEventLog>> JobScheduler::FindJob(
    std::string_view job_id) const {
  SOM_ASSIGN_OR_RETURN(const auto job, queue_->FindJob(job_id));
  return job->log;
}

std::vector<JobEvent> JobScheduler::ListJobs() const {
  std::vector<JobEvent> events;
  for (const auto& job : queue_->ListJobs()) events.push_back(job->log->GetLatestEvent());
  return events;
}

absl::StatusOr<JobEvent> JobScheduler::Cancel(std::string_view job_id) {
  SOM_ASSIGN_OR_RETURN(const auto job, queue_->FindJob(job_id));
  queue_->InterruptJob(job, absl::CancelledError("the job was cancelled"));
  return job->log->WaitForTerminalEvent();
}

void JobScheduler::Stop(std::chrono::steady_clock::time_point deadline) { queue_->Stop(deadline); }

}  // namespace som::server
