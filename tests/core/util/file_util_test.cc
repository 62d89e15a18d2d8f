#include "core/util/file_util.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "absl/status/status.h"
#include "tests/core/util/file_test_util.h"

namespace som {
namespace {

std::string ReadFileContent(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator(file), {}};
}

TEST(FileUtilTest, WriteOutputFileReplacesContentAndPreservesPermissions) {
  using enum std::filesystem::perms;
  const TemporaryFile file("old");
  std::filesystem::permissions(file.path(), owner_read | owner_write);
  ASSERT_TRUE(WriteOutputFile(file.path(), "new").ok());
  EXPECT_EQ(ReadFileContent(file.path()), "new");
  EXPECT_EQ(std::filesystem::status(file.path()).permissions(), owner_read | owner_write);
}

TEST(FileUtilTest, WriteOutputFileKeepsOriginalWhenWriteFails) {
  const TemporaryFile file("old");
  rlimit original_limit{};
  getrlimit(RLIMIT_FSIZE, &original_limit);
  const rlimit small_limit{.rlim_cur = 5, .rlim_max = original_limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small_limit);
  const absl::Status status = WriteOutputFile(file.path(), "much too long");
  setrlimit(RLIMIT_FSIZE, &original_limit);
  EXPECT_FALSE(status.ok());
  EXPECT_EQ(ReadFileContent(file.path()), "old");
}

}  // namespace
}  // namespace som
