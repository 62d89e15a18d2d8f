#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/util/file_util.h"

namespace som::server {

// Intercepts this binary's write, fsync, rename, mkdir and unlink calls under `root`, using the
// linker's --wrap. Can inject errors into any of them and simulate power loss, after which only
// synced data is guaranteed to persist. At most one instance may exist, and calls must not be
// concurrent.
class SimulatedDisk {
 public:
  // Returns whether an unsynced change to the directory entry `name` survives power loss.
  using PersistencePolicy = bool (*)(std::string_view name);

  // `root` must be an empty directory.
  explicit SimulatedDisk(std::filesystem::path root);
  SimulatedDisk(const SimulatedDisk&) = delete;
  SimulatedDisk& operator=(const SimulatedDisk&) = delete;
  ~SimulatedDisk();

  // Writes to `destination` the state of `root` after a power loss at this point.
  void SimulatePowerLoss(PersistencePolicy should_persist,
                         const std::filesystem::path& destination) const;

  // Called by the syscall wrappers. Returns true and sets errno if `syscall` must fail.
  bool ShouldFail(std::string_view syscall, const std::filesystem::path& path);
  void RecordSync(const std::filesystem::path& path);

  // Called before each syscall. Returns the errno to inject, or 0.
  std::function<int(std::string_view syscall)> before_call;

 private:
  struct Node {
    ino_t inode = 0;
    bool is_directory = false;
  };
  using Listing = std::map<std::string, Node>;

  static Node StatNode(const std::filesystem::path& path);
  static Listing ReadListing(const std::filesystem::path& directory);
  bool IsUnderRoot(const std::filesystem::path& path) const;
  void CopyDurableDirectory(const std::filesystem::path& directory,
                            PersistencePolicy should_persist,
                            const std::filesystem::path& destination) const;

  std::filesystem::path root_;
  std::map<ino_t, std::string> synced_contents_;
  std::map<std::filesystem::path, Listing> synced_listings_;
  std::vector<FileDescriptor> open_files_;  // Prevents reuse of the inode numbers of synced files.
};

}  // namespace som::server
