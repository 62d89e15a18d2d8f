#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "som/v1/training.pb.h"

namespace som::server {

class ModelVersion;

enum class JobState : std::uint8_t { kQueued, kRunning, kSucceeded, kFailed, kCancelled };

// proto/som/v1/training.proto documents the fields.
struct JobEvent {
  std::string job_id;
  std::string model_name;
  std::uint64_t index = 0;
  JobState state = JobState::kQueued;
  std::uint32_t epoch = 0;
  std::uint32_t epoch_count = 0;
  double sigma = 0;
  double learning_rate = 0;
  std::optional<double> quantization_error;
  double elapsed_seconds = 0;
  std::vector<std::string> warnings;
  std::optional<double> topographic_error;
  std::optional<double> train_seconds;
  std::uint64_t version = 0;
  absl::Status status;  // Cause of the failure or cancellation.

  bool is_terminal() const { return state != JobState::kQueued && state != JobState::kRunning; }
  // Makes this a terminal event, with `state` derived from `final_status`.
  void SetFinalStatus(absl::Status final_status);
  // Makes this a kSucceeded event with the quality metrics and all warnings of `published_version`.
  void MarkSucceeded(const ModelVersion& published_version);
};

v1::JobState ToProto(JobState value);
// Sanitizes the warnings and the error message, which may contain user input.
v1::JobEvent ToProto(const JobEvent& event);

// Writes the fields that are identical in a v1::JobEvent and a v1::StoredJob.
template <typename Message>
void WriteCommonFields(const JobEvent& event, Message& message) {
  message.set_model(event.model_name);
  message.set_index(event.index);
  message.set_epoch(event.epoch);
  message.set_epochs(event.epoch_count);
  message.set_sigma(event.sigma);
  message.set_learning_rate(event.learning_rate);
  if (event.quantization_error) message.set_quantization_error(*event.quantization_error);
  message.set_elapsed_seconds(event.elapsed_seconds);
  if (event.topographic_error) message.set_topographic_error(*event.topographic_error);
  if (event.train_seconds) message.set_train_seconds(*event.train_seconds);
  message.set_version(event.version);
}

}  // namespace som::server
