#include "server/jobs/job_record.h"

#include <gtest/gtest.h>

namespace som::server {
namespace {

TEST(JobRecordTest, RoundTripPreservesAllFields) {
  JobRecord record = {.sequence_number = 1,
                      .request_id = "request",
                      .event = {.job_id = "job",
                                .model_name = "m",
                                .index = 2,
                                .epoch = 3,
                                .epoch_count = 4,
                                .sigma = 5,
                                .learning_rate = 6,
                                .quantization_error = 7,
                                .elapsed_seconds = 8,
                                .warnings = {"warning"},
                                .topographic_error = 9,
                                .train_seconds = 10,
                                .version = 11}};
  record.event.SetFinalStatus(absl::AbortedError("not UTF-8: \xff"));
  const JobRecord decoded = DecodeJobRecord("job", EncodeJobRecord(record)).value();
  EXPECT_EQ(decoded.sequence_number, record.sequence_number);
  EXPECT_EQ(decoded.request_id, record.request_id);
  EXPECT_EQ(decoded.event.status, record.event.status);
  EXPECT_EQ(ToProto(decoded.event).DebugString(), ToProto(record.event).DebugString());
}

}  // namespace
}  // namespace som::server
