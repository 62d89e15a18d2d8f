#pragma once

#include <cstddef>
#include <filesystem>

namespace som::server {

// Resources available to this process: the minimum of the host's capacity, the CPU affinity mask
// and the limits of its cgroup and all ancestors. `root` replaces `/` in paths.
int GetAvailableCpuCount(const std::filesystem::path& root = "/");
std::size_t GetAvailableMemoryBytes(const std::filesystem::path& root = "/");

}  // namespace som::server
