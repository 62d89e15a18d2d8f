#include "server/util/cgroup_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"

namespace som::server {
namespace {

namespace fs = std::filesystem;

// Returns the directories of this process's cgroups for `controller` and of all their ancestors.
// Supports cgroup v1 and v2.
std::vector<fs::path> ListCgroupDirectories(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> directories;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && !std::ranges::contains(controllers, controller)) continue;

    directories.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const fs::path& component : fs::path(fields[2]).relative_path()) {
      directories.push_back(directories.back() / component);
    }
  }
  return directories;
}

// Parses one limit from `stream`. Returns nullopt for "max" or -1 (unlimited).
std::optional<std::size_t> ReadLimit(std::istream&& stream) {
  std::ptrdiff_t limit = 0;
  if (stream >> limit && limit > 0) return limit;
  return std::nullopt;
}

// Returns the quota in CPUs, rounded down because a process that exceeds its quota is throttled.
std::optional<std::size_t> ReadCpuQuota(const fs::path& cgroup_directory) {
  std::ptrdiff_t quota = 0;
  std::ptrdiff_t period = 0;
  if (!(std::ifstream(cgroup_directory / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup_directory / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup_directory / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::max<std::size_t>(quota / period, 1);
}

}  // namespace

int GetAvailableCpuCount(const fs::path& root) {
  cpu_set_t affinity_mask;
  std::size_t cpu_count = sched_getaffinity(0, sizeof affinity_mask, &affinity_mask) == 0
                              ? CPU_COUNT(&affinity_mask)
                              : std::thread::hardware_concurrency();
  for (const fs::path& cgroup_directory : ListCgroupDirectories(root, "cpu")) {
    cpu_count = std::min(cpu_count, ReadCpuQuota(cgroup_directory).value_or(cpu_count));
  }
  return static_cast<int>(cpu_count);
}

std::size_t GetAvailableMemoryBytes(const fs::path& root) {
  std::size_t limit_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  for (const fs::path& cgroup_directory : ListCgroupDirectories(root, "memory")) {
    for (const char* file_name : {"memory.max", "memory.limit_in_bytes"}) {
      limit_bytes =
          std::min(limit_bytes,
                   ReadLimit(std::ifstream(cgroup_directory / file_name)).value_or(limit_bytes));
    }
  }
  return limit_bytes;
}

}  // namespace som::server
