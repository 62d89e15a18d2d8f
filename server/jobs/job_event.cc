#include "server/jobs/job_event.h"

#include <utility>

#include "core/util/status.h"
#include "server/registry/model_version.h"
#include "server/util/sanitize_text.h"

namespace som::server {

void JobEvent::SetFinalStatus(absl::Status final_status) {
  status = std::move(final_status);
  if (status.ok()) {
    state = JobState::kSucceeded;
  } else {
    state = absl::IsCancelled(status) ? JobState::kCancelled : JobState::kFailed;
  }
}

void JobEvent::MarkSucceeded(const ModelVersion& published_version) {
  const TrainingRecord& training = published_version.model().training;
  SetFinalStatus(absl::OkStatus());
  version = published_version.number();
  epoch = training.epochs.size();
  epoch_count = training.config.epoch_count;
  quantization_error = training.quantization_error;
  topographic_error = training.topographic_error;
  warnings = training.warnings;
}

v1::JobState ToProto(JobState value) {
  switch (value) {
    case JobState::kQueued:
      return v1::JOB_STATE_QUEUED;
    case JobState::kRunning:
      return v1::JOB_STATE_RUNNING;
    case JobState::kSucceeded:
      return v1::JOB_STATE_SUCCEEDED;
    case JobState::kFailed:
      return v1::JOB_STATE_FAILED;
    case JobState::kCancelled:
      return v1::JOB_STATE_CANCELLED;
  }
  return {};
}

v1::JobEvent ToProto(const JobEvent& event) {
  v1::JobEvent message;
  WriteCommonFields(event, message);
  message.set_job(event.job_id);
  message.set_state(ToProto(event.state));
  message.set_error(SanitizeText(GetMessage(event.status)));
  for (const std::string& warning : event.warnings) message.add_warnings(SanitizeText(warning));
  return message;
}

}  // namespace som::server
