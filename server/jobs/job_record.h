#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/jobs/job_event.h"

namespace som::server {

// The job state that persists across restarts. The file name is the job ID.
struct JobRecord {
  std::uint64_t sequence_number = 0;
  std::string request_id;
  JobEvent event;  // The terminal event, or the initial event of an unfinished job.
};

// proto/som/v1/stored.proto defines the format.
std::string EncodeJobRecord(const JobRecord& record);
absl::StatusOr<JobRecord> DecodeJobRecord(std::string_view job_id, std::string_view file_contents);

}  // namespace som::server
