// These tests also run under ThreadSanitizer. oneTBB is not instrumented, so every arena here has
// one thread.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/server/test_util.h"

// ThreadSanitizer cannot observe the synchronization in oneTBB's allocator. This suppresses only
// libc calls made by oneTBB itself; project code inside arenas is still checked.
// NOLINTNEXTLINE(misc-use-internal-linkage)
extern "C" const char* __tsan_default_suppressions() { return "called_from_lib:libtbb.so"; }

namespace som::server {
namespace {

using RegistryConcurrencyTest = RegistryTestBase;

void RunConcurrently(const std::vector<Task>& tasks) {
  const std::vector<std::jthread> threads(tasks.begin(), tasks.end());
}

TEST_F(RegistryConcurrencyTest, ReadersSeeConsistentVersionsDuringWrites) {
  const std::vector<Model> models = {TrainSmallModel(0), TrainSmallModel(1)};
  PublishModel("m", 0);
  PublishModel("m", 1);
  const std::set<std::vector<double>> valid_outputs = {
      ComputeOutputs(registry->FindVersion("m", 1).value()),
      ComputeOutputs(registry->FindVersion("m", 2).value())};
  const Task read_model = [&] {
    const ModelHandle handle = registry->FindVersion("m").value();
    EXPECT_TRUE(valid_outputs.contains(ComputeOutputs(handle)));
    EXPECT_EQ(handle->GetClustering(2).value()->clusters.size(), 2);
    EXPECT_FALSE(registry->ListModels().empty());
  };
  const Task open_replica = [&] {
    MemoryBudget local_budget;
    const auto new_replica =
        Registry::Open({.data_directory = options.data_directory, .read_only = true}, local_budget)
            .value();
    EXPECT_EQ(new_replica->GetLoadErrors(), NameList());
    EXPECT_TRUE(valid_outputs.contains(ComputeOutputs(new_replica->FindVersion("m").value())));
  };
  MemoryBudget replica_budget;
  const auto replica =
      Registry::Open({.data_directory = options.data_directory,
                      .read_only = true,
                      .replica_sync = {.poll_interval = std::chrono::milliseconds(1)}},
                     replica_budget)
          .value();
  const Task read_replica = [&] {
    EXPECT_TRUE(valid_outputs.contains(ComputeOutputs(replica->FindVersion("m").value())));
    for (const ModelHandle& handle : replica->ListModels()) {
      EXPECT_TRUE(valid_outputs.contains(ComputeOutputs(handle)));
    }
    for (const std::string& error : replica->GetLoadErrors()) {
      EXPECT_FALSE(error.contains("corrupt"));
    }
  };
  const Task publish_learned = [&] {
    const ModelHandle handle = registry->FindVersion("m").value();
    const auto learned =
        registry->Publish("m", handle->model(), {.origin = Origin::kLearned, .parent = handle});
    EXPECT_TRUE(learned.ok() || absl::IsAborted(learned.status())) << learned.status();
  };
  const Task publish_and_delete = [&] {
    EXPECT_TRUE(registry->Publish("other", models[0]).ok());
    EXPECT_EQ(registry->Delete("other"), kOkStatus);
  };
  std::vector<std::jthread> threads;
  for (const Task& task :
       {read_model, read_model, open_replica, read_replica, publish_learned, publish_and_delete}) {
    threads.push_back(StartRepeatingTask(task));
  }
  for (int i = 0; i < 20; ++i) {
    EXPECT_TRUE(registry->Publish("m", models[i % 2], {.staged = i % 3 == 0}).ok());
    EXPECT_TRUE((i % 3 == 0 ? registry->Promote("m", 0) : registry->RollBack("m")).ok());
  }
  threads.clear();
  while (replica->FindVersion("m").value()->number() != GetServedVersion("m")) {
    std::this_thread::yield();
  }
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  while (replica_budget.used_bytes() > 0) std::this_thread::yield();
  EXPECT_TRUE(replica->ListModels().empty());
  EXPECT_EQ(memory_budget.used_bytes(), 0);
}

TEST_F(RegistryConcurrencyTest, ConcurrentFirstVersionsGetUniqueNumbersAndSameFeatureOrder) {
  std::vector<Task> publish_tasks;
  for (const NameList& feature_order :
       {kFeatures, NameList{"c", "b", "a"}, NameList{"b", "c", "a"}}) {
    publish_tasks.emplace_back([this, model = TrainSmallModel(0, feature_order)] {
      EXPECT_TRUE(registry->Publish("m", model).ok());
    });
  }
  RunConcurrently(publish_tasks);
  ASSERT_EQ(ListVersionNumbers(*registry, "m"), (VersionNumbers{1, 2, 3}));
  for (const ModelHandle& handle : registry->ListVersions("m").value()) {
    EXPECT_EQ(handle->model().schema.features, registry->GetFeatureSchema("m").value().features);
  }
}

JobEvent ReadUntilTerminalEvent(const JobEventLog& log) {
  for (std::uint64_t next_index = 0;;) {
    for (const JobEvent& event : log.ReadEvents(next_index, std::chrono::milliseconds(10))) {
      EXPECT_EQ(event.index, next_index++);
      if (event.is_terminal()) return event;
    }
  }
}

TEST_F(RegistryConcurrencyTest, EachJobFinishesOnceUnderConcurrentRetriesAndCancels) {
  constexpr int kJobCount = 10;
  std::atomic<int> finished_count = 0;
  std::atomic<std::uint64_t> success_count = 0;
  scheduler_options.on_finished = [&](const JobEvent& terminal_event) {
    ++finished_count;
    success_count += terminal_event.status.ok();
  };
  Restart();
  const auto make_client_task = [&](bool should_cancel) -> Task {
    return [this, should_cancel] {
      for (int i = 0; i < kJobCount; ++i) {
        JobRequest request = MakeSmallJob(memory_budget, "m");
        request.request_id = std::to_string(i);
        const auto log = scheduler->Submit(std::move(request)).value();
        if (should_cancel && i % 2 == 0) {
          EXPECT_TRUE(scheduler->Cancel(log->GetLatestEvent().job_id).value().is_terminal());
        }
        EXPECT_NE(ReadUntilTerminalEvent(*log).state, JobState::kFailed);
        EXPECT_GT(scheduler->ListJobs().size(), i);
      }
    };
  };
  RunConcurrently({make_client_task(false), make_client_task(true), make_client_task(true)});
  Restart();
  EXPECT_EQ(finished_count, kJobCount);
  EXPECT_EQ(GetServedVersion("m"), success_count);
  Stop();
}

}  // namespace
}  // namespace som::server
