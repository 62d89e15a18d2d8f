#include "server/jobs/job_store.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/util/file_util.h"
#include "core/util/status.h"

namespace som::server {

JobStore::JobStore(const Registry& registry)
    : registry_(&registry), directory_(registry.options().data_directory / "jobs") {}

absl::StatusOr<std::vector<JobRecord>> JobStore::RecoverRecords() const {
  SOM_RETURN_IF_ERROR(CreateDirectories(directory_));
  SOM_ASSIGN_OR_RETURN(const std::vector<std::string> file_names, ListDirectory(directory_));
  std::vector<JobRecord> records;
  for (const std::string& file_name : file_names) {
    if (IsTemporaryFile(file_name)) {
      TryRemoveFile(directory_ / file_name);
    } else if (absl::StatusOr<JobRecord> record = ReadRecord(file_name); record.ok()) {
      records.push_back(*std::move(record));
    }
  }
  for (JobRecord& record : records) {
    if (record.event.is_terminal()) continue;
    ResolveInterruptedJob(record.event);
    WriteRecord(record).IgnoreError();  // A full disk must not prevent startup.
  }
  std::ranges::sort(records, {}, &JobRecord::sequence_number);
  return records;
}

absl::Status JobStore::WriteRecord(const JobRecord& record) const {
  return ReplaceFileDurably(directory_ / record.event.job_id, EncodeJobRecord(record));
}

void JobStore::RemoveRecord(std::string_view job_id) const { TryRemoveFile(directory_ / job_id); }

absl::StatusOr<JobRecord> JobStore::ReadRecord(std::string_view job_id) const {
  SOM_ASSIGN_OR_RETURN(const std::string file_contents, ReadFile(directory_ / job_id));
  return DecodeJobRecord(job_id, file_contents);
}

void JobStore::ResolveInterruptedJob(JobEvent& event) const {
  ++event.index;
  for (const ModelHandle& handle :
       registry_->ListVersions(event.model_name).value_or(std::vector<ModelHandle>())) {
    if (handle->metadata().job_id == event.job_id) {
      event.MarkSucceeded(*handle.version);
      return;
    }
  }
  event.SetFinalStatus(
      absl::AbortedError("the job was interrupted by a server restart; resubmit the job"));
}

}  // namespace som::server
