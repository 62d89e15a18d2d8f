#include "server/util/cgroup_limits.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace som::server {
namespace {

namespace fs = std::filesystem;

class CgroupLimitsTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  const fs::path& root() const { return root_; }

  void WriteCgroupFile(const fs::path& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

 private:
  fs::path root_ = fs::temp_directory_path() / ("somd-cgroup-" + std::to_string(getpid()));
};

TEST_F(CgroupLimitsTest, UsesMinimumLimitInV2Hierarchy) {
  WriteCgroupFile("proc/self/cgroup", "0::/pod/app\n");
  WriteCgroupFile("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  WriteCgroupFile("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  WriteCgroupFile("sys/fs/cgroup/pod/memory.max", "max\n");
  WriteCgroupFile("sys/fs/cgroup/pod/app/memory.max", "123456789\n");
  EXPECT_EQ(GetAvailableCpuCount(root()), 1);
  EXPECT_EQ(GetAvailableMemoryBytes(root()), 123456789);
}

TEST_F(CgroupLimitsTest, ReadsV1Limits) {
  WriteCgroupFile("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  WriteCgroupFile("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  WriteCgroupFile("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  WriteCgroupFile("sys/fs/cgroup/memory/memory.limit_in_bytes", "123456789\n");
  EXPECT_EQ(GetAvailableCpuCount(root()), 1);
  EXPECT_EQ(GetAvailableMemoryBytes(root()), 123456789);
}

}  // namespace
}  // namespace som::server
