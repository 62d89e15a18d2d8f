#include "server/jobs/job_runner.h"

#include <chrono>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "core/training/trainer.h"
#include "core/util/status.h"
#include "server/util/background_executor.h"

namespace som::server {
namespace {

// Also delays the first preview, so that short jobs never create one.
constexpr double kPreviewIntervalSeconds = 0.25;

class JobRunner {
 public:
  JobRunner(Registry& registry, JobEventLog& log) : registry_(&registry), log_(&log) {}

  JobEvent Run(JobRequest request, const std::stop_token& stop) {
    const PublishOptions publish_options = {
        .staged = request.staged,
        .allow_new_features = request.options.allow_new_features,
        .job_id = log_->GetLatestEvent().job_id};
    JobEvent terminal_event;
    const absl::Status status = CatchExceptions([&]() -> absl::Status {
      MemoryReservation reservation = std::move(request.reservation);
      reservation.set_priority(ReservationPriority::kOvercommit);
      SOM_ASSIGN_OR_RETURN(Model model, TrainInBackground(std::move(request), stop));
      const double train_seconds = GetElapsedSeconds();
      if (stop.stop_requested()) return absl::CancelledError();
      SOM_ASSIGN_OR_RETURN(const ModelHandle handle,
                           registry_->Publish(log_->GetLatestEvent().model_name, std::move(model),
                                              publish_options, std::move(reservation)));
      terminal_event = MakeNextEvent();
      terminal_event.MarkSucceeded(*handle.version);
      terminal_event.train_seconds = train_seconds;
      std::erase_if(terminal_event.warnings,
                    [&](const auto& warning) { return reported_warnings_.contains(warning); });
      return absl::OkStatus();
    });
    log_->SetPreview(nullptr);
    if (!status.ok()) {
      terminal_event = MakeNextEvent();
      terminal_event.SetFinalStatus(status);
    }
    return terminal_event;
  }

 private:
  // Takes `request` by value so that its rows are freed before publishing.
  absl::StatusOr<Model> TrainInBackground(JobRequest request, const std::stop_token& stop) {
    Model model;
    SOM_RETURN_IF_ERROR(RunInBackground(registry_->options().thread_count, [&]() -> absl::Status {
      const auto report_progress = [this](const TrainingProgress& progress) {
        ReportProgress(progress);
      };
      SOM_ASSIGN_OR_RETURN(model, TrainModel(std::move(request.rows), report_progress, stop));
      return absl::OkStatus();
    }));
    return model;
  }

  void ReportProgress(const TrainingProgress& progress) {
    if (GetElapsedSeconds() >= next_preview_seconds_ && progress.epoch < progress.epoch_count) {
      log_->SetPreview(std::make_shared<const Model>(*progress.model));
      next_preview_seconds_ = GetElapsedSeconds() + kPreviewIntervalSeconds;
    }
    JobEvent event = MakeNextEvent();
    event.state = JobState::kRunning;
    event.epoch = progress.epoch;
    event.epoch_count = progress.epoch_count;
    event.sigma = progress.metrics.sigma;
    event.learning_rate = progress.metrics.learning_rate;
    if (progress.epoch > 0) event.quantization_error = progress.metrics.quantization_error;
    event.warnings = progress.warnings;
    reported_warnings_.insert_range(progress.warnings);
    log_->Append(std::move(event));
  }

  JobEvent MakeNextEvent() const {
    JobEvent event = log_->MakeNextEvent();
    event.elapsed_seconds = GetElapsedSeconds();
    return event;
  }

  double GetElapsedSeconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time_).count();
  }

  Registry* registry_;
  JobEventLog* log_;
  std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();
  double next_preview_seconds_ = kPreviewIntervalSeconds;
  std::set<std::string> reported_warnings_;
};

}  // namespace

JobEvent TrainAndPublish(JobRequest request, Registry& registry, JobEventLog& log,
                         const std::stop_token& stop) {
  return JobRunner(registry, log).Run(std::move(request), stop);
}

}  // namespace som::server
