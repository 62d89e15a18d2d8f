#include "server/registry/model_loader.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <utility>

#include "server/registry/registry.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

namespace fs = std::filesystem;

using ModelLoaderTest = RegistryTestBase;

TEST_F(ModelLoaderTest, SkipsAndPreservesCorruptModelFile) {
  options.keep_versions = 1;
  for (const auto& [offset, expected_error] :
       {std::pair(40, "corrupt"), std::pair(9, "has format version 258")}) {
    PublishModel("good");
    PublishModel("bad");
    const fs::path path = GetModelPath("bad") / (std::to_string(PublishModel("bad")) + ".som");
    std::string file_contents = ReadFileContents(path);
    file_contents[offset] ^= 1;
    OverwriteFile(path, file_contents);
    Restart();
    ASSERT_EQ(registry->GetLoadErrors().size(), 1);
    EXPECT_TRUE(registry->GetLoadErrors()[0].contains(path.string()));
    EXPECT_TRUE(
        StatusIs(registry->FindVersion("bad"), StatusCode::kFailedPrecondition, expected_error));
    EXPECT_TRUE(registry->FindVersion("good").ok());
    PublishModel("bad");
    PublishModel("bad");
    Restart();
    EXPECT_TRUE(registry->FindVersion("bad").ok());
    EXPECT_EQ(ReadFileContents(path), file_contents);
    ASSERT_EQ(registry->Delete("bad"), kOkStatus);
    EXPECT_TRUE(registry->GetLoadErrors().empty());
  }
}

TEST_F(ModelLoaderTest, CorruptServedVersionCanBeRolledBack) {
  for (int i = 0; i < 3; ++i) PublishModel("m");
  OverwriteFile(GetModelPath("m/3.som"), "");
  fs::remove(GetModelPath("m/2.som"));
  Restart();
  EXPECT_EQ(registry->GetLoadErrors().size(), 2);
  EXPECT_TRUE(StatusIs(registry->Promote("m", 2), StatusCode::kFailedPrecondition, "No such file"));
  EXPECT_EQ(registry->RollBack("m").value()->number(), 1);
  EXPECT_NE(registry->FindVersion("m").value().drift_window(), nullptr);
}

TEST_F(ModelLoaderTest, CorruptOrMissingManifestBlocksWritesToThatModel) {
  for (const char* name : {"good", "bad", "missing"}) PublishModel(name);
  const std::string file_contents = ReadFileContents(GetModelPath("bad/1.som"));
  OverwriteFile(GetModelPath("bad/manifest"), "junk");
  fs::remove(GetModelPath("missing/manifest"));
  Restart();
  EXPECT_EQ(registry->ListModels().size(), 1);
  EXPECT_EQ(registry->GetLoadErrors().size(), 2);
  for (const std::string name : {"bad", "missing"}) {
    EXPECT_TRUE(StatusIs(registry->Publish(name, TrainSmallModel(1)),
                         StatusCode::kFailedPrecondition, name + "/manifest"));
    EXPECT_TRUE(
        StatusIs(registry->Delete(name), StatusCode::kFailedPrecondition, name + "/manifest"));
    EXPECT_EQ(ReadFileContents(GetModelPath(name) / "1.som"), file_contents);
  }
}

TEST_F(ModelLoaderTest, LowMemoryLoadsServedVersionsFirstAndDeletesNothing) {
  for (const char* name : {"m", "m", "n", "n"}) PublishModel(name);
  Stop();
  MemoryBudget small_budget(6 * fs::file_size(GetModelPath("m/1.som")));
  {
    const auto limited_registry = Registry::Open(options, small_budget).value();
    EXPECT_TRUE(limited_registry->FindVersion("m").ok() && limited_registry->FindVersion("n").ok());
    EXPECT_TRUE(StatusIs(limited_registry->FindVersion("m", 1), StatusCode::kFailedPrecondition,
                         "--max-memory"));
  }
  Restart();
  EXPECT_EQ(ListVersionNumbers(*registry, "m"), (VersionNumbers{1, 2}));
}

}  // namespace
}  // namespace som::server
