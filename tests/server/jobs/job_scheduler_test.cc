#include "server/jobs/job_scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tests/server/test_util.h"

namespace som::server {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""h;

using JobEventLogPtr = std::shared_ptr<const JobEventLog>;

class JobSchedulerTest : public RegistryTestBase {
 protected:
  JobEventLogPtr SubmitJob(JobRequest request) {
    return scheduler->Submit(std::move(request)).value();
  }
  absl::StatusOr<JobEventLogPtr> SubmitWithRequestId(std::string_view model_name,
                                                     std::string request_id) {
    JobRequest request = MakeSmallJob(memory_budget, model_name);
    request.request_id = std::move(request_id);
    return scheduler->Submit(std::move(request));
  }
  JobEventLogPtr StartEndlessJob() {
    JobEventLogPtr log = SubmitJob(MakeEndlessJob(memory_budget, "endless"));
    EXPECT_EQ(log->ReadEvents(1, 1h).at(0).state, JobState::kRunning);
    return log;
  }
  void RestartWithLimits(std::size_t max_running_jobs, std::size_t max_queued_jobs) {
    scheduler_options = {.max_running_jobs = max_running_jobs, .max_queued_jobs = max_queued_jobs};
    Restart();
  }
};

TEST_F(JobSchedulerTest, SuccessfulJobReportsVersionAndReplaysEvents) {
  const JobEventLogPtr log = SubmitJob(MakeSmallJob(memory_budget, "m"));
  const JobEvent terminal_event = log->WaitForTerminalEvent();
  ASSERT_EQ(terminal_event.state, JobState::kSucceeded);
  const ModelHandle handle = registry->FindVersion("m", terminal_event.version).value();
  EXPECT_TRUE(handle.is_served);
  EXPECT_EQ(terminal_event.quantization_error, handle->model().training.quantization_error);
  EXPECT_EQ(terminal_event.topographic_error, handle->model().training.topographic_error);
  EXPECT_LE(terminal_event.train_seconds.value(), terminal_event.elapsed_seconds);

  const std::vector<JobEvent> events =
      scheduler->FindJob(terminal_event.job_id).value()->ReadEvents(0, 0ms);
  VersionNumbers epochs;
  NameList warnings;
  for (const JobEvent& event : events) {
    EXPECT_EQ(event.index, epochs.size());
    epochs.push_back(event.epoch);
    warnings.append_range(event.warnings);
  }
  EXPECT_EQ(epochs, (VersionNumbers{0, 0, 1, 2, 3, 3}));
  EXPECT_EQ(events.front().state, JobState::kQueued);
  EXPECT_EQ(warnings, handle->model().training.warnings);
  EXPECT_EQ(log->ReadEvents(4, 0ms).front().index, 4);
  EXPECT_TRUE(log->ReadEvents(99, 0ms).at(0).is_terminal());
}

TEST_F(JobSchedulerTest, FailedJobReportsErrorAndReleasesMemory) {
  PublishModel("m");
  const std::size_t used_bytes = memory_budget.used_bytes();
  const JobEvent terminal_event =
      SubmitJob(MakeSmallJob(memory_budget, "m", 0, {"x", "y"}))->WaitForTerminalEvent();
  EXPECT_EQ(terminal_event.state, JobState::kFailed);
  EXPECT_TRUE(
      StatusIs(terminal_event.status, StatusCode::kFailedPrecondition, "allow_new_features"));
  EXPECT_EQ(GetServedVersion("m"), 1);
  EXPECT_EQ(memory_budget.used_bytes(), used_bytes);
}

TEST_F(JobSchedulerTest, EnforcesQueueLimitAndCancelsQueuedAndRunningJobs) {
  RestartWithLimits(1, 2);
  const JobEventLogPtr running = StartEndlessJob();
  const JobEventLogPtr cancelled = SubmitJob(MakeSmallJob(memory_budget, "cancelled"));
  const JobEventLogPtr queued = SubmitJob(MakeSmallJob(memory_budget, "m"));
  EXPECT_TRUE(StatusIs(scheduler->CheckAdmission("n", ""), StatusCode::kResourceExhausted,
                       "--max-queued-jobs"));
  EXPECT_TRUE(queued->ReadEvents(1, 20ms).empty());

  EXPECT_EQ(scheduler->Cancel(cancelled->GetLatestEvent().job_id).value().state,
            JobState::kCancelled);
  EXPECT_EQ(scheduler->CheckAdmission("n", "").value(), nullptr);
  EXPECT_EQ(scheduler->Cancel(running->GetLatestEvent().job_id).value().state,
            JobState::kCancelled);
  EXPECT_EQ(queued->WaitForTerminalEvent().state, JobState::kSucceeded);
  EXPECT_EQ(scheduler->Cancel(queued->GetLatestEvent().job_id).value().state, JobState::kSucceeded);
  EXPECT_EQ(registry->ListModels().size(), 1);
  EXPECT_TRUE(
      StatusIs(scheduler->Cancel("other"), StatusCode::kNotFound, "job \"other\" not found"));
}

TEST_F(JobSchedulerTest, RejectsJobExceedingMemoryBudget) {
  JobRequest request = MakeSmallJob(memory_budget, "m");
  request.options.width = request.options.height = 1024;
  EXPECT_TRUE(StatusIs(scheduler->Submit(std::move(request)), StatusCode::kResourceExhausted,
                       "--max-memory"));
  EXPECT_TRUE(scheduler->ListJobs().empty());
  EXPECT_EQ(memory_budget.used_bytes(), 0);
}

TEST_F(JobSchedulerTest, AdmittedJobPublishesWhenBudgetIsExhausted) {
  RestartWithLimits(1, 1);
  const JobEventLogPtr running = StartEndlessJob();
  const JobEventLogPtr admitted = SubmitJob(MakeSmallJob(memory_budget, "m"));
  MemoryReservation other_reservation(memory_budget, ReservationPriority::kOvercommit);
  ASSERT_EQ(other_reservation.Resize(memory_budget.limit_bytes(), "the upload"), kOkStatus);
  ASSERT_TRUE(scheduler->Cancel(running->GetLatestEvent().job_id).ok());
  EXPECT_EQ(admitted->WaitForTerminalEvent().status, kOkStatus);
  EXPECT_EQ(memory_budget.used_bytes(),
            other_reservation.bytes() + registry->FindVersion("m").value()->reserved_bytes());
}

TEST_F(JobSchedulerTest, DeduplicatesRequestIdAcrossRestart) {
  const JobEventLogPtr first = SubmitWithRequestId("m", "once").value();
  EXPECT_EQ(SubmitWithRequestId("m", "once").value(), first);
  const JobEvent terminal_event = first->WaitForTerminalEvent();
  Restart();
  const JobEvent replayed_event = SubmitWithRequestId("m", "once").value()->WaitForTerminalEvent();
  EXPECT_EQ(replayed_event.job_id, terminal_event.job_id);
  EXPECT_EQ(replayed_event.index, terminal_event.index);
  EXPECT_EQ(replayed_event.train_seconds, terminal_event.train_seconds);
  EXPECT_EQ(ListVersionNumbers(*registry, "m"), (VersionNumbers{1}));
  EXPECT_TRUE(
      StatusIs(SubmitWithRequestId("n", "once"), StatusCode::kInvalidArgument, "model \"m\""));
  EXPECT_TRUE(StatusIs(SubmitWithRequestId("m", std::string(129, 'x')),
                       StatusCode::kInvalidArgument, "128"));
}

TEST_F(JobSchedulerTest, RetainsOnlyMostRecentFinishedJobs) {
  scheduler_options.max_finished_jobs = 2;
  Restart();
  for (const char* name : {"a", "b", "c", "d"}) {
    SubmitJob(MakeSmallJob(memory_budget, name))->WaitForTerminalEvent();
  }
  Restart();
  const std::vector<JobEvent> listed = scheduler->ListJobs();
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(listed[0].model_name + listed[1].model_name, "cd");
  EXPECT_EQ(
      std::ranges::distance(std::filesystem::directory_iterator(options.data_directory / "jobs")),
      2);
}

TEST_F(JobSchedulerTest, StopWaitsForJobsUntilDeadline) {
  RestartWithLimits(1, 1);
  SubmitJob(MakeSmallJob(memory_budget, "m"));
  SubmitJob(MakeSmallJob(memory_budget, "m"));
  scheduler->Stop(std::chrono::steady_clock::now() + 1h);
  EXPECT_EQ(GetServedVersion("m"), 2);
  EXPECT_TRUE(
      StatusIs(scheduler->CheckAdmission("m", ""), StatusCode::kUnavailable, "shutting down"));
}

TEST_F(JobSchedulerTest, StopAbortsJobsAtDeadline) {
  RestartWithLimits(1, 1);
  StartEndlessJob();
  SubmitJob(MakeSmallJob(memory_budget, "m"));
  Restart();
  ASSERT_EQ(scheduler->ListJobs().size(), 2);
  for (const JobEvent& terminal_event : scheduler->ListJobs()) {
    EXPECT_EQ(terminal_event.state, JobState::kFailed);
    EXPECT_TRUE(StatusIs(terminal_event.status, StatusCode::kAborted, "shut down"));
  }
}

}  // namespace
}  // namespace som::server
