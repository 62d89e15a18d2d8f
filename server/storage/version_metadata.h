#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "som/v1/model.pb.h"

namespace som::server {

enum class Origin : std::uint8_t { kTrained, kImported, kLearned, kRecalibrated };

v1::Origin ToProto(Origin value);

// Identity and provenance of a model version.
struct VersionMetadata {
  std::uint64_t number = 0;
  Origin origin = Origin::kTrained;
  std::chrono::system_clock::time_point create_time;
  std::uint64_t root_version = 0;  // Trained or imported ancestor; `number` if there is none.
  std::string job_id;              // Empty unless a training job created the version.

  bool operator==(const VersionMetadata&) const = default;
};

}  // namespace som::server
