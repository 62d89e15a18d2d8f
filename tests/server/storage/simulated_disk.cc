#include "tests/server/storage/simulated_disk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <format>
#include <utility>

#include "tests/server/test_util.h"

namespace som::server {
namespace {

namespace fs = std::filesystem;

SimulatedDisk* active_disk = nullptr;

fs::path GetDescriptorPath(int descriptor) {
  return fs::read_symlink(std::format("/proc/self/fd/{}", descriptor));
}

}  // namespace

SimulatedDisk::SimulatedDisk(fs::path root) : root_(std::move(root)) { active_disk = this; }

SimulatedDisk::~SimulatedDisk() { active_disk = nullptr; }

bool SimulatedDisk::IsUnderRoot(const fs::path& path) const {
  return path.string().starts_with(root_.string());
}

bool SimulatedDisk::ShouldFail(std::string_view syscall, const fs::path& path) {
  const int error = IsUnderRoot(path) && before_call ? before_call(syscall) : 0;
  if (error != 0) errno = error;
  return error != 0;
}

SimulatedDisk::Node SimulatedDisk::StatNode(const fs::path& path) {
  struct stat file_status{};
  EXPECT_EQ(stat(path.c_str(), &file_status), 0);
  return {.inode = file_status.st_ino, .is_directory = S_ISDIR(file_status.st_mode)};
}

SimulatedDisk::Listing SimulatedDisk::ReadListing(const fs::path& directory) {
  Listing listing;
  for (const std::string& name : ListDirectory(directory).value()) {
    listing[name] = StatNode(directory / name);
  }
  return listing;
}

void SimulatedDisk::RecordSync(const fs::path& path) {
  if (!IsUnderRoot(path)) return;
  const Node node = StatNode(path);
  if (node.is_directory) {
    synced_listings_[path] = ReadListing(path);
  } else {
    synced_contents_[node.inode] = ReadFileContents(path);
    open_files_.emplace_back(open(path.c_str(), O_PATH));
  }
}

void SimulatedDisk::SimulatePowerLoss(PersistencePolicy should_persist,
                                      const fs::path& destination) const {
  CopyDurableDirectory(root_, should_persist, destination);
}

void SimulatedDisk::CopyDurableDirectory(const fs::path& directory,
                                         PersistencePolicy should_persist,
                                         const fs::path& destination) const {
  Listing surviving_entries;
  if (synced_listings_.contains(directory)) surviving_entries = synced_listings_.at(directory);
  std::erase_if(surviving_entries, [&](const auto& entry) { return should_persist(entry.first); });
  for (const auto& [name, node] : ReadListing(directory)) {
    if (should_persist(name)) surviving_entries[name] = node;
  }
  fs::create_directories(destination);
  for (const auto& [name, node] : surviving_entries) {
    if (node.is_directory) {
      CopyDurableDirectory(directory / name, should_persist, destination / name);
    } else {
      const bool is_synced = synced_contents_.contains(node.inode);
      OverwriteFile(destination / name, is_synced ? synced_contents_.at(node.inode) : "");
    }
  }
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): --wrap requires these
// names.
extern "C" {

ssize_t __real_write(int descriptor, const void* data, size_t size);
int __real_fsync(int descriptor);
int __real_rename(const char* from, const char* to);
int __real_mkdir(const char* path, mode_t mode);
int __real_unlink(const char* path);

ssize_t __wrap_write(int descriptor, const void* data, size_t size) {
  if (active_disk == nullptr) return __real_write(descriptor, data, size);
  if (active_disk->ShouldFail("write", GetDescriptorPath(descriptor))) return -1;
  // Simulates partial writes.
  return __real_write(descriptor, data, size > 1000 ? size - 100 : size);
}

int __wrap_fsync(int descriptor) {
  if (active_disk == nullptr) return __real_fsync(descriptor);
  if (active_disk->ShouldFail("fsync", GetDescriptorPath(descriptor))) return -1;
  active_disk->RecordSync(GetDescriptorPath(descriptor));
  return 0;
}

int __wrap_rename(const char* from, const char* to) {
  return active_disk != nullptr && active_disk->ShouldFail("rename", to) ? -1
                                                                         : __real_rename(from, to);
}

int __wrap_mkdir(const char* path, mode_t mode) {
  return active_disk != nullptr && active_disk->ShouldFail("mkdir", path)
             ? -1
             : __real_mkdir(path, mode);
}

int __wrap_unlink(const char* path) {
  return active_disk != nullptr && active_disk->ShouldFail("unlink", path) ? -1
                                                                           : __real_unlink(path);
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace som::server
