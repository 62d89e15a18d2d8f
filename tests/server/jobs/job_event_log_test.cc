#include "server/jobs/job_event_log.h"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

namespace som::server {
namespace {

TEST(JobEventLogTest, WaitForCompletionReturnsWhenJobFinishes) {
  JobEventLog log({});
  const std::jthread writer([&log] {
    log.Append(log.MakeNextEvent());
    JobEvent terminal_event = log.MakeNextEvent();
    terminal_event.SetFinalStatus(absl::OkStatus());
    log.Append(terminal_event);
  });
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  log.WaitForCompletion(std::chrono::minutes(1));
  EXPECT_LT(std::chrono::steady_clock::now(), deadline);
  EXPECT_TRUE(log.GetLatestEvent().is_terminal());
}

}  // namespace
}  // namespace som::server
