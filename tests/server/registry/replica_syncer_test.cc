#include "server/registry/replica_syncer.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <format>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "core/util/file_util.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

// Adds a replica that reads a copy of the writer's data directory and polls only in PollReplica.
class ReplicaSyncerTest : public RegistryTestBase {
 protected:
  using Path = std::filesystem::path;

  void SetUp() override {
    PublishModel("m", 1);
    CopyDataDirectory();
    StartReplica();
  }

  void StartReplica(std::size_t limit_bytes = 64 << 20) {
    replica.reset();
    replica_budget.emplace(limit_bytes);
    sync_options.on_error = [this](std::string_view error) { reported_errors.emplace_back(error); };
    replica =
        Registry::Open(
            {.data_directory = replica_directory, .read_only = true, .replica_sync = sync_options},
            *replica_budget)
            .value();
  }

  void PollReplica(int poll_count = 1) const {
    for (int i = 0; i < poll_count; ++i) replica->Poll();
  }

  Path GetReplicaPath(std::string_view relative_path) const {
    return replica_directory / "models" / relative_path;
  }

  void CopyModelFile(std::string_view relative_path,
                     std::size_t max_bytes = std::string::npos) const {
    std::filesystem::create_directories(GetReplicaPath(relative_path).parent_path());
    OverwriteFile(GetReplicaPath(relative_path),
                  ReadFileContents(GetModelPath(relative_path)).substr(0, max_bytes));
  }

  void CopyDataDirectory() const {
    std::filesystem::remove_all(replica_directory);
    std::filesystem::copy(options.data_directory, replica_directory,
                          std::filesystem::copy_options::recursive);
  }

  std::uint64_t GetReplicaServedVersion(std::string_view name = "m") const {
    return replica->FindVersion(name).value()->number();
  }

  void ExpectReplicaInSync() const {
    ASSERT_EQ(replica->ListModels().size(), registry->ListModels().size());
    for (const ModelHandle& handle : registry->ListModels()) {
      EXPECT_EQ(ListVersionNumbers(*replica, handle->name()),
                ListVersionNumbers(*registry, handle->name()));
      const ModelHandle replica_handle =
          replica->FindVersion(handle->name(), handle->number()).value();
      EXPECT_EQ(replica_handle.is_served, handle.is_served);
      EXPECT_EQ(ComputeOutputs(replica_handle), ComputeOutputs(handle));
    }
    EXPECT_EQ(replica->GetLoadErrors(), NameList());
  }

  void SyncAndVerifyReplica() const {
    CopyDataDirectory();
    PollReplica();
    ExpectReplicaInSync();
  }

  Path replica_directory = temporary_directory.path() / "copy";
  ReplicaSyncOptions sync_options = {.poll_interval = std::chrono::hours(1)};
  NameList reported_errors;
  std::optional<MemoryBudget> replica_budget;
  std::unique_ptr<Registry> replica;
};

TEST_F(ReplicaSyncerTest, ReplicatesEveryMutationType) {
  PublishModel("m", 2);
  PublishModel("staged", 3, {.staged = true});
  SyncAndVerifyReplica();
  PublishModel("m", 3, {.staged = true});
  SyncAndVerifyReplica();
  EXPECT_EQ(GetReplicaServedVersion(), 2);
  ASSERT_TRUE(registry->Promote("m", 0).ok());
  SyncAndVerifyReplica();
  ASSERT_TRUE(registry->RollBack("m").ok());
  SyncAndVerifyReplica();
  for (int seed = 0; seed < 6; ++seed) PublishModel("m", seed);
  SyncAndVerifyReplica();
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  SyncAndVerifyReplica();
  EXPECT_TRUE(StatusIs(replica->FindVersion("m"), StatusCode::kNotFound, "model \"m\" not found"));
  PublishModel("m", 4);
  SyncAndVerifyReplica();
  EXPECT_EQ(replica_budget->used_bytes(), memory_budget.used_bytes());
  EXPECT_EQ(reported_errors, NameList());
}

TEST_F(ReplicaSyncerTest, DriftWindowSurvivesLearningButNotUnobservedDelete) {
  const auto state = replica->FindVersion("m").value().runtime_state;
  const ModelHandle handle = registry->FindVersion("m").value();
  PublishModel("m", 1, {.origin = Origin::kLearned, .parent = handle});
  SyncAndVerifyReplica();
  EXPECT_EQ(replica->FindVersion("m").value().drift_window(), &state->drift_window());
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  PublishModel("m", 2);
  SyncAndVerifyReplica();
  EXPECT_NE(replica->FindVersion("m").value().drift_window(), &state->drift_window());
}

TEST_F(ReplicaSyncerTest, HandlesReusedVersionNumbers) {
  Stop();
  std::filesystem::remove_all(options.data_directory);
  Restart();
  PublishModel("m", 2);
  SyncAndVerifyReplica();
}

TEST_F(ReplicaSyncerTest, ServesPreviousVersionUntilNewOneIsComplete) {
  const std::vector<double> expected_outputs = ComputeOutputs(replica->FindVersion("m").value());
  PublishModel("m", 2);
  const auto expect_no_change = [&](std::string_view expected_error) {
    PollReplica(3);
    EXPECT_EQ(ComputeOutputs(replica->FindVersion("m").value()), expected_outputs);
    EXPECT_TRUE(
        StatusIs(replica->FindVersion("m", 2), StatusCode::kUnavailable, "has not been synced"));
    ASSERT_EQ(replica->GetLoadErrors().size(), 1);
    EXPECT_TRUE(replica->GetLoadErrors()[0].contains(expected_error))
        << replica->GetLoadErrors()[0];
  };
  CopyModelFile("m/manifest", 20);
  expect_no_change("m/manifest: the manifest is corrupt");
  CopyModelFile("m/manifest");
  expect_no_change("m/2.som: No such file");
  CopyModelFile("m/2.som", 200);
  std::filesystem::remove(GetReplicaPath("m/1.som"));
  expect_no_change("m/2.som: the model file is corrupt");
  SyncAndVerifyReplica();
  EXPECT_EQ(reported_errors.size(), 1);
}

TEST_F(ReplicaSyncerTest, ServesOnlyCompleteVersionsForAnyCopyOrder) {
  std::mt19937 generator(1);
  std::map<std::uint64_t, std::vector<double>> expected_outputs = {
      {1, ComputeOutputs(replica->FindVersion("m").value())}};
  for (int iteration = 0; iteration < 20; ++iteration) {
    NameList relative_paths = {"m/manifest"};
    for (const bool staged : {generator() % 2 == 0, generator() % 2 == 0}) {
      const std::uint64_t number =
          PublishModel("m", static_cast<int>(expected_outputs.size()), {.staged = staged});
      expected_outputs[number] = ComputeOutputs(registry->FindVersion("m", number).value());
      relative_paths.push_back(std::format("m/{}.som", number));
    }
    std::ranges::shuffle(relative_paths, generator);
    for (const std::string& relative_path : relative_paths) {
      for (const std::size_t max_bytes : {generator() % 100, std::string::npos}) {
        CopyModelFile(relative_path, max_bytes);
        PollReplica();
        EXPECT_TRUE(replica->FindVersion("m").ok());
        for (const ModelHandle& handle : replica->ListVersions("m").value()) {
          EXPECT_EQ(ComputeOutputs(handle), expected_outputs[handle->number()]);
        }
      }
    }
    EXPECT_EQ(GetReplicaServedVersion(), GetServedVersion("m"));
  }
  PollReplica(64);
  ExpectReplicaInSync();
}

TEST_F(ReplicaSyncerTest, RecoversFromStartupLoadErrors) {
  PublishModel("other");
  CopyDataDirectory();
  CopyModelFile("m/1.som", 200);
  CopyModelFile("other/manifest", 20);
  StartReplica();
  PollReplica(3);
  EXPECT_EQ(replica->GetLoadErrors().size(), 2);
  SyncAndVerifyReplica();
}

TEST_F(ReplicaSyncerTest, MissingFileDoesNotDeleteModel) {
  PublishModel("other");
  SyncAndVerifyReplica();
  for (const Path& removed_path : {GetReplicaPath("m/manifest"), GetReplicaPath("m"),
                                   replica_directory / "models", replica_directory}) {
    reported_errors.clear();
    std::filesystem::remove_all(removed_path);
    PollReplica(5);
    EXPECT_EQ(replica->ListModels().size(), 2);
    EXPECT_EQ(reported_errors.size(), 1) << removed_path;
    EXPECT_EQ(replica->GetLoadErrors(), reported_errors);
    EXPECT_FALSE(std::filesystem::exists(removed_path));
    SyncAndVerifyReplica();
  }
}

TEST_F(ReplicaSyncerTest, ServesAndShutsDownWhileReadIsBlocked) {
  sync_options = {.poll_interval = std::chrono::milliseconds(1),
                  .stall_timeout = std::chrono::milliseconds(20)};
  StartReplica();
  // Opening a pipe blocks until its other end is opened.
  const Path pipe_path = temporary_directory.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe_path.c_str(), S_IRWXU), 0);
  std::filesystem::rename(pipe_path, GetReplicaPath("m/manifest"));
  while (replica->GetLoadErrors().empty()) std::this_thread::sleep_for(sync_options.poll_interval);
  EXPECT_EQ(GetReplicaServedVersion(), 1);
  replica.reset();
  EXPECT_TRUE(reported_errors.at(0).contains("has been blocked for more than 0.02s"))
      << reported_errors[0];
  const FileDescriptor pipe_writer(open(GetReplicaPath("m/manifest").c_str(), O_RDWR | O_CLOEXEC));
}

TEST_F(ReplicaSyncerTest, PrioritizesServedVersionsUnderMemoryLimit) {
  const std::size_t version_bytes = registry->FindVersion("m").value()->reserved_bytes();
  StartReplica(4 * version_bytes);
  for (int seed = 2; seed < 6; ++seed) {
    PublishModel("m", seed);
    CopyDataDirectory();
    PollReplica();
    EXPECT_EQ(GetReplicaServedVersion(), seed);
  }
  for (const char* name : {"a", "b", "c"}) PublishModel(name);
  CopyDataDirectory();
  PollReplica(5);
  EXPECT_LE(replica_budget->used_bytes(), replica_budget->limit_bytes());
  EXPECT_EQ(replica->ListModels().size(), 3);
  EXPECT_EQ(GetReplicaServedVersion(), 5);
  EXPECT_TRUE(replica->GetLoadErrors().at(0).contains("--max-memory"));
  ASSERT_EQ(registry->Delete("a"), kOkStatus);
  CopyDataDirectory();
  PollReplica();
  EXPECT_EQ(GetReplicaServedVersion("c"), 1);
}

}  // namespace
}  // namespace som::server
