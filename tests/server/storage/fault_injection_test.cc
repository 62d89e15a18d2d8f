#include <gtest/gtest.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <format>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/io/model_file.h"
#include "tests/server/storage/simulated_disk.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

namespace fs = std::filesystem;

// A disk may persist unsynced directory changes in any order.
constexpr std::array<SimulatedDisk::PersistencePolicy, 4> kPersistencePolicies = {
    [](std::string_view) { return false; },
    [](std::string_view) { return true; },
    [](std::string_view name) { return name == "manifest"; },
    [](std::string_view name) { return name != "manifest"; },
};

const Model& GetModelForSeed(int seed) {
  static const std::array models = {TrainSmallModel(0), TrainSmallModel(1), TrainSmallModel(2),
                                    TrainSmallModel(3)};
  return models.at(seed);
}

// Returns the seeds of the retained versions, with '*' after the served one, then any load errors.
std::string DescribeRegistry(const Registry& registry) {
  std::string description;
  for (const ModelHandle& handle :
       registry.ListVersions("m").value_or(std::vector<ModelHandle>())) {
    int seed = 0;
    while (EncodeModel(GetModelForSeed(seed)) != EncodeModel(handle->model())) ++seed;
    description += std::format("{}{}", seed, handle.is_served ? "*" : "");
  }
  for (const std::string& error : registry.GetLoadErrors()) description += " " + error;
  return description;
}

struct Mutation {
  std::function<absl::Status(Registry&)> apply;
  std::string expected_state;
};

auto MakePublishMutation(int seed, bool staged = false) {
  return [=](Registry& registry) {
    return registry.Publish("m", GetModelForSeed(seed), {.staged = staged}).status();
  };
}

std::vector<Mutation> MakeMutations() {
  return {{MakePublishMutation(0), "0*"},
          {MakePublishMutation(1, /*staged=*/true), "0*1"},
          {[](Registry& registry) { return registry.Promote("m", 0).status(); }, "01*"},
          {MakePublishMutation(2), "12*"},
          {[](Registry& registry) { return registry.RollBack("m").status(); }, "1*2"},
          {[](Registry& registry) { return registry.Delete("m"); }, ""},
          {MakePublishMutation(3), "3*"}};
}

// A registry on a simulated disk.
class SimulatedHost {
 public:
  SimulatedHost() : registry(OpenRegistry(directory_.path())) {}

  std::unique_ptr<Registry> OpenRegistry(const fs::path& root) {
    return Registry::Open({.data_directory = root / "new/data", .keep_versions = 2}, memory_budget)
        .value();
  }

  // Simulates power loss under each persistence policy and passes the recovered registry to
  // `callback`.
  void ForEachRecoveredRegistry(const std::function<void(Registry&)>& callback) {
    for (const SimulatedDisk::PersistencePolicy policy : kPersistencePolicies) {
      const TemporaryDirectory snapshot;
      disk.SimulatePowerLoss(policy, snapshot.path());
      callback(*OpenRegistry(snapshot.path()));
    }
  }

  void ExpectStateAfterPowerLoss(const std::set<std::string>& allowed_states) {
    ForEachRecoveredRegistry([&](const Registry& recovered) {
      EXPECT_TRUE(allowed_states.contains(DescribeRegistry(recovered)))
          << std::format("{:?} is not in {}", DescribeRegistry(recovered), allowed_states);
    });
  }

  // Applies the first `mutation_count` mutations and returns the resulting state.
  std::string ApplyMutations(std::size_t mutation_count) const {
    for (std::size_t i = 0; i < mutation_count; ++i) {
      EXPECT_EQ(MakeMutations()[i].apply(*registry), kOkStatus);
    }
    return DescribeRegistry(*registry);
  }

 private:
  TemporaryDirectory directory_;

 public:
  MemoryBudget memory_budget;
  SimulatedDisk disk{directory_.path()};
  std::unique_ptr<Registry> registry;
};

TEST(FaultInjectionTest, MutationsAreAtomicAndDurableOnPowerLoss) {
  SimulatedHost host;
  std::string previous_state;
  for (const Mutation& mutation : MakeMutations()) {
    int syscall_count = 0;
    host.disk.before_call = [&](std::string_view) {
      ++syscall_count;
      host.ExpectStateAfterPowerLoss({previous_state, mutation.expected_state});
      return 0;
    };
    ASSERT_EQ(mutation.apply(*host.registry), kOkStatus);
    EXPECT_GE(syscall_count, 4);
    EXPECT_EQ(DescribeRegistry(*host.registry), mutation.expected_state);
    host.ExpectStateAfterPowerLoss({mutation.expected_state});
    previous_state = mutation.expected_state;
  }
}

TEST(FaultInjectionTest, VersionNumbersAreNotReusedAfterDeleteAndPowerLoss) {
  SimulatedHost host;
  ASSERT_EQ(host.ApplyMutations(6), "");
  host.ForEachRecoveredRegistry([](Registry& recovered) {
    EXPECT_EQ(recovered.Publish("m", GetModelForSeed(0)).value()->number(), 4);
  });
}

// The valid outcomes are "unknown" (no record), "failed" (no version) and "succeeded" (version
// exists).
std::string DescribeJobOutcome(Registry& registry) {
  const std::vector<JobEvent> events = JobScheduler::Open(registry).value()->ListJobs();
  const absl::StatusOr<ModelHandle> handle = registry.FindVersion("m");
  if (events.empty()) return handle.ok() ? "version without job record" : "unknown";
  const JobEvent& terminal_event = events.front();
  if (!handle.ok()) {
    return StatusIs(terminal_event.status, StatusCode::kAborted, "interrupted")
               ? "failed"
               : "unexpected job status";
  }
  const bool is_consistent =
      terminal_event.state == JobState::kSucceeded &&
      terminal_event.version == (*handle)->number() &&
      terminal_event.quantization_error == (*handle)->model().training.quantization_error;
  return is_consistent ? "succeeded" : "version inconsistent with job record";
}

TEST(FaultInjectionTest, JobFailsOnPowerLossUnlessVersionWasCommitted) {
  SimulatedHost host;
  const auto scheduler = JobScheduler::Open(*host.registry).value();
  std::set<std::string> outcomes;
  host.disk.before_call = [&](std::string_view) {
    host.ForEachRecoveredRegistry(
        [&](Registry& recovered) { outcomes.insert(DescribeJobOutcome(recovered)); });
    return 0;
  };
  EXPECT_EQ(scheduler->Submit(MakeSmallJob(host.memory_budget, "m"))
                .value()
                ->WaitForTerminalEvent()
                .status,
            kOkStatus);
  EXPECT_EQ(outcomes, (std::set<std::string>{"unknown", "failed", "succeeded"}));
}

// Fails syscall number `first_failing_call` of mutation `mutation_index` and, if `is_persistent`,
// all later syscalls. Returns the name of that syscall, or "" if the mutation makes fewer syscalls.
std::string InjectFault(std::size_t mutation_index, int first_failing_call, bool is_persistent) {
  const Mutation mutation = MakeMutations()[mutation_index];
  SimulatedHost host;
  const std::string previous_state = host.ApplyMutations(mutation_index);
  std::string failed_syscall;
  host.disk.before_call = [&, call_index = 0](std::string_view syscall) mutable {
    if (call_index == first_failing_call) failed_syscall = syscall;
    const bool should_fail =
        is_persistent ? call_index >= first_failing_call : call_index == first_failing_call;
    ++call_index;
    return should_fail ? EIO : 0;
  };
  const absl::Status status = mutation.apply(*host.registry);
  host.disk.before_call = nullptr;

  SCOPED_TRACE(std::format("mutation {}, syscall {} ({}), persistent {}", mutation_index,
                           first_failing_call, failed_syscall, is_persistent));
  if (!status.ok()) {
    EXPECT_TRUE(StatusIs(status, StatusCode::kInternal, "Input/output error"));
    EXPECT_EQ(DescribeRegistry(*host.registry), previous_state);
    host.ExpectStateAfterPowerLoss(
        {previous_state, is_persistent ? mutation.expected_state : previous_state});
    EXPECT_EQ(mutation.apply(*host.registry), kOkStatus);
  }
  EXPECT_EQ(DescribeRegistry(*host.registry), mutation.expected_state);
  host.ExpectStateAfterPowerLoss({mutation.expected_state});
  return failed_syscall;
}

std::set<std::string> InjectAllFaults(bool is_persistent) {
  std::set<std::string> syscalls;
  for (std::size_t mutation_index = 0; mutation_index < MakeMutations().size(); ++mutation_index) {
    for (int first_failing_call = 0;; ++first_failing_call) {
      const std::string syscall = InjectFault(mutation_index, first_failing_call, is_persistent);
      if (syscall.empty()) break;
      syscalls.insert(syscall);
    }
  }
  return syscalls;
}

const std::set<std::string> kInterceptedSyscalls = {"fsync", "mkdir", "rename", "unlink", "write"};

TEST(FaultInjectionTest, TransientIoErrorHasNoEffectAndRetrySucceeds) {
  EXPECT_EQ(InjectAllFaults(/*is_persistent=*/false), kInterceptedSyscalls);
}

TEST(FaultInjectionTest, PersistentIoErrorLeavesConsistentStateAndRetrySucceeds) {
  EXPECT_EQ(InjectAllFaults(/*is_persistent=*/true), kInterceptedSyscalls);
}

TEST(FaultInjectionTest, FullDiskRejectsWritesAndKeepsServedVersion) {
  SimulatedHost host;
  host.ApplyMutations(1);
  const auto scheduler = JobScheduler::Open(*host.registry).value();
  host.disk.before_call = [](std::string_view syscall) { return syscall == "write" ? ENOSPC : 0; };
  EXPECT_TRUE(StatusIs(MakePublishMutation(1)(*host.registry), StatusCode::kResourceExhausted,
                       "No space left"));
  EXPECT_TRUE(StatusIs(scheduler->Submit(MakeSmallJob(host.memory_budget, "m")),
                       StatusCode::kResourceExhausted, "No space left"));
  EXPECT_EQ(DescribeRegistry(*host.registry), "0*");
  host.ExpectStateAfterPowerLoss({"0*"});
}

TEST(FaultInjectionTest, DeleteSucceedsOnFullDisk) {
  SimulatedHost host;
  host.ApplyMutations(1);
  const fs::path reserve_file = host.registry->options().data_directory / "spare";
  ASSERT_TRUE(fs::exists(reserve_file));
  host.disk.before_call = [&](std::string_view syscall) {
    return syscall == "write" && fs::exists(reserve_file) ? ENOSPC : 0;
  };
  EXPECT_EQ(host.registry->Delete("m"), kOkStatus);
  host.ExpectStateAfterPowerLoss({""});
  EXPECT_TRUE(fs::exists(reserve_file));
}

}  // namespace
}  // namespace som::server
