#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/jobs/job_record.h"
#include "server/registry/registry.h"

namespace som::server {

// Persists one file per job in the registry's data directory. Thread-safe, provided that writes to
// the same job are serialized.
class JobStore {
 public:
  explicit JobStore(const Registry& registry);

  // Returns the records of previous server runs, oldest first, all with terminal events. An
  // interrupted job is marked as succeeded if its version exists, and as failed otherwise.
  // Unreadable files are skipped and not modified.
  absl::StatusOr<std::vector<JobRecord>> RecoverRecords() const;
  absl::Status WriteRecord(const JobRecord& record) const;
  void RemoveRecord(std::string_view job_id) const;

 private:
  absl::StatusOr<JobRecord> ReadRecord(std::string_view job_id) const;
  void ResolveInterruptedJob(JobEvent& event) const;

  const Registry* registry_;
  std::filesystem::path directory_;
};

}  // namespace som::server
