#include "server/jobs/job_record.h"

#include <utility>

#include "core/io/file_format.h"
#include "core/util/status.h"
#include "som/v1/stored.pb.h"

namespace som::server {
namespace {

constexpr FileKind kJobFile = {.magic = "SOMDTJOB", .display_name = "job record"};

}  // namespace

std::string EncodeJobRecord(const JobRecord& record) {
  const JobEvent& event = record.event;
  v1::StoredJob stored;
  WriteCommonFields(event, stored);
  stored.set_sequence(record.sequence_number);
  stored.set_request_id(record.request_id);
  if (event.is_terminal()) stored.set_status_code(event.status.raw_code());
  stored.set_error(GetMessage(event.status));
  stored.mutable_warnings()->Add(event.warnings.begin(), event.warnings.end());
  return SerializeWithChecksum(kJobFile, stored);
}

absl::StatusOr<JobRecord> DecodeJobRecord(std::string_view job_id, std::string_view file_contents) {
  SOM_ASSIGN_OR_RETURN(const auto stored,
                       ParseWithChecksum<v1::StoredJob>(kJobFile, file_contents));
  JobEvent event = {.job_id = std::string(job_id),
                    .model_name = stored.model(),
                    .index = stored.index(),
                    .epoch = stored.epoch(),
                    .epoch_count = stored.epochs(),
                    .sigma = stored.sigma(),
                    .learning_rate = stored.learning_rate(),
                    .elapsed_seconds = stored.elapsed_seconds(),
                    .warnings = {stored.warnings().begin(), stored.warnings().end()},
                    .version = stored.version()};
  if (stored.has_quantization_error()) event.quantization_error = stored.quantization_error();
  if (stored.has_topographic_error()) event.topographic_error = stored.topographic_error();
  if (stored.has_train_seconds()) event.train_seconds = stored.train_seconds();
  if (stored.has_status_code()) {
    event.SetFinalStatus({static_cast<absl::StatusCode>(stored.status_code()), stored.error()});
  }
  return JobRecord{.sequence_number = stored.sequence(),
                   .request_id = stored.request_id(),
                   .event = std::move(event)};
}

}  // namespace som::server
