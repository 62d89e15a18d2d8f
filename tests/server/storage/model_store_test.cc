#include "server/storage/model_store.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "server/jobs/job_scheduler.h"
#include "server/registry/registry.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

namespace fs = std::filesystem;

using ModelStoreTest = RegistryTestBase;

TEST_F(ModelStoreTest, RejectsUnsafeModelNames) {
  const NameList unsafe_names = {"",
                                 ".",
                                 "..",
                                 "../m",
                                 "a/b",
                                 ".hidden",
                                 "-m",
                                 "a b",
                                 "é",
                                 "a\n",
                                 std::string("a\0b", 3),
                                 std::string(129, 'a')};
  const Model model = TrainSmallModel();
  for (const std::string& name : unsafe_names) {
    EXPECT_TRUE(
        StatusIs(registry->Publish(name, model), StatusCode::kInvalidArgument, "model name"))
        << name;
    EXPECT_TRUE(StatusIs(registry->Delete(name), StatusCode::kInvalidArgument, "model name"))
        << name;
  }
  EXPECT_TRUE(fs::is_empty(GetModelPath("")));
  const NameList safe_names = {"0", "A.b_c-d.tmp", std::string(128, 'a'), "manifest"};
  for (const std::string& name : safe_names) PublishModel(name);
  Restart();
  EXPECT_EQ(registry->ListModels().size(), safe_names.size());
}

TEST_F(ModelStoreTest, CreatesFilesWithOwnerOnlyPermissions) {
  ASSERT_EQ(
      scheduler->Submit(MakeSmallJob(memory_budget, "m")).value()->WaitForTerminalEvent().status,
      kOkStatus);
  for (const auto& entry : fs::recursive_directory_iterator(temporary_directory.path())) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
  }
}

TEST_F(ModelStoreTest, AllowsOneWriterAndConcurrentReaders) {
  PublishModel("m");
  EXPECT_TRUE(StatusIs(Registry::Open(options, memory_budget), StatusCode::kFailedPrecondition,
                       "another somd is writing"));
  options.read_only = true;
  OverwriteFile(GetModelPath("m/2.som.tmp"), "being written");
  const auto reader = Registry::Open(options, memory_budget).value();
  EXPECT_TRUE(fs::exists(GetModelPath("m/2.som.tmp")));
  EXPECT_EQ(ComputeOutputs(reader->FindVersion("m").value()),
            ComputeOutputs(registry->FindVersion("m").value()));
  EXPECT_TRUE(StatusIs(reader->Publish("m", TrainSmallModel()), StatusCode::kFailedPrecondition,
                       "--read-only"));
  EXPECT_TRUE(StatusIs(reader->Promote("m", 1), StatusCode::kFailedPrecondition, "--read-only"));
  EXPECT_TRUE(StatusIs(reader->RollBack("m"), StatusCode::kFailedPrecondition, "--read-only"));
  EXPECT_TRUE(StatusIs(reader->Delete("m"), StatusCode::kFailedPrecondition, "--read-only"));
  EXPECT_TRUE(
      StatusIs(JobScheduler::Open(*reader).value()->Submit(MakeSmallJob(memory_budget, "m")),
               StatusCode::kFailedPrecondition, "--read-only"));
}

TEST_F(ModelStoreTest, ReadOnlyOpenDoesNotCreateDirectory) {
  const fs::path missing_directory = temporary_directory.path() / "missing";
  EXPECT_TRUE(StatusIs(
      Registry::Open({.data_directory = missing_directory, .read_only = true}, memory_budget),
      StatusCode::kFailedPrecondition, "does not exist"));
  EXPECT_FALSE(fs::exists(missing_directory));
}

TEST_F(ModelStoreTest, DoesNotOverwriteModelCopiedAfterStartup) {
  PublishModel("m");
  fs::copy(GetModelPath("m"), GetModelPath("restored"));
  EXPECT_TRUE(StatusIs(registry->Publish("restored", TrainSmallModel(1)),
                       StatusCode::kFailedPrecondition, "restart"));
  Restart();
  EXPECT_EQ(ComputeOutputs(registry->FindVersion("restored").value()),
            ComputeOutputs(registry->FindVersion("m").value()));
}

}  // namespace
}  // namespace som::server
