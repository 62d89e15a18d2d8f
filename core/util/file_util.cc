#include "core/util/file_util.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <format>
#include <optional>
#include <random>
#include <system_error>

#include "core/util/status.h"

namespace som {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporarySuffix = ".tmp";

absl::StatusOr<FileDescriptor> OpenFile(const fs::path& path, int flags) {
  FileDescriptor file(open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file.is_valid()) return MakeErrnoError("open", path.native());
  return file;
}

absl::Status SyncFile(const FileDescriptor& file, std::string_view name) {
  return fsync(file.get()) == 0 ? absl::OkStatus() : MakeErrnoError("sync", name);
}

// Writes `contents` to `file`, which is open at `temporary_path`, and renames it to `path`. Removes
// it on failure. `name` identifies the file in the error message.
absl::Status WriteAndRename(const FileDescriptor& file, const fs::path& temporary_path,
                            const fs::path& path, std::string_view contents,
                            std::string_view name) {
  absl::Status status = WriteAll(file.get(), contents, name);
  if (status.ok()) status = SyncFile(file, name);
  if (status.ok() && std::rename(temporary_path.c_str(), path.c_str()) != 0) {
    status = MakeErrnoError("replace", name);
  }
  if (!status.ok()) TryRemoveFile(temporary_path);
  return status;
}

// `old_mode` is the mode of the existing file, if there is one.
absl::Status ReplaceOutputFile(const std::string& path, std::string_view contents,
                               std::optional<mode_t> old_mode) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);  // Keeps a symbolic link intact.
  if (error) return MakeErrnoError("write", path, error.value());
  // The directory may be shared, so the name is unpredictable.
  const fs::path temporary_path =
      target.parent_path() / std::format(".som.{:08x}", std::random_device()());
  const FileDescriptor file(open(temporary_path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 old_mode.value_or(DEFFILEMODE)));
  if (!file.is_valid()) return MakeErrnoError("write", path);
  if (old_mode && fchmod(file.get(), *old_mode) != 0) {  // open() has applied the umask.
    const int error_number = errno;
    TryRemoveFile(temporary_path);
    return MakeErrnoError("write", path, error_number);
  }
  return WriteAndRename(file, temporary_path, target, contents, path);
}

}  // namespace

absl::StatusOr<FileMetadata> GetFileMetadata(const fs::path& path) {
  std::error_code error;
  FileMetadata metadata = {.size_bytes = fs::file_size(path, error)};
  if (!error) metadata.modification_time = fs::last_write_time(path, error);
  if (error) return MakeErrnoError("read", path.native(), error.value());
  return metadata;
}

absl::StatusOr<std::string> ReadFile(const fs::path& path) {
  SOM_ASSIGN_OR_RETURN(const FileDescriptor file, OpenFile(path, O_RDONLY));
  struct stat file_status{};
  if (fstat(file.get(), &file_status) != 0) return MakeErrnoError("read", path.native());
  std::string contents(file_status.st_size, '\0');
  for (std::size_t offset = 0; offset < contents.size();) {
    const auto bytes_read =
        TEMP_FAILURE_RETRY(read(file.get(), &contents[offset], contents.size() - offset));
    if (bytes_read < 0) return MakeErrnoError("read", path.native());
    if (bytes_read == 0) contents.resize(offset);
    offset += bytes_read;
  }
  return contents;
}

absl::StatusOr<std::vector<std::string>> ListDirectory(const fs::path& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error && error.value() != ENOENT)
    return MakeErrnoError("list", directory.native(), error.value());
  return names;
}

absl::Status WriteAll(int fd, std::string_view contents, std::string_view name) {
  while (!contents.empty()) {
    const auto bytes_written = TEMP_FAILURE_RETRY(write(fd, contents.data(), contents.size()));
    if (bytes_written < 0) return MakeErrnoError("write", name);
    contents.remove_prefix(bytes_written);
  }
  return absl::OkStatus();
}

absl::Status WriteToStdout(std::string_view contents) {
  return WriteAll(STDOUT_FILENO, contents, "the output");
}

absl::Status WriteOutputFile(const std::string& path, std::string_view contents) {
  if (path == "-") return WriteToStdout(contents);
  struct stat file_status{};
  if (stat(path.c_str(), &file_status) != 0) return ReplaceOutputFile(path, contents, std::nullopt);
  // open() rejects a write-protected file, which rename() would replace.
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file.is_valid()) return MakeErrnoError("write", path);
  if (!S_ISREG(file_status.st_mode)) return WriteAll(file.get(), contents, path);
  return ReplaceOutputFile(path, contents, file_status.st_mode & ACCESSPERMS);
}

absl::Status ReplaceFile(const fs::path& path, std::string_view contents) {
  const fs::path temporary_path = fs::path(path) += kTemporarySuffix;
  SOM_ASSIGN_OR_RETURN(const FileDescriptor file,
                       OpenFile(temporary_path, O_WRONLY | O_CREAT | O_TRUNC));
  return WriteAndRename(file, temporary_path, path, contents, path.native());
}

absl::Status SyncDirectory(const fs::path& directory) {
  SOM_ASSIGN_OR_RETURN(const FileDescriptor file, OpenFile(directory, O_RDONLY | O_DIRECTORY));
  return SyncFile(file, directory.native());
}

absl::Status ReplaceFileDurably(const fs::path& path, std::string_view contents) {
  SOM_RETURN_IF_ERROR(ReplaceFile(path, contents));
  return SyncDirectory(path.parent_path());
}

bool IsTemporaryFile(std::string_view name) { return name.ends_with(kTemporarySuffix); }

absl::Status CreateDirectories(const fs::path& directory) {
  const fs::path parent = directory.has_parent_path() ? directory.parent_path() : ".";
  if (access(parent.c_str(), F_OK) != 0 && errno == ENOENT) {
    SOM_RETURN_IF_ERROR(CreateDirectories(parent));
  }
  if (mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return MakeErrnoError("create", directory.native());
  }
  return SyncDirectory(parent);
}

bool TryRemoveFile(const fs::path& path) { return unlink(path.c_str()) == 0; }

absl::StatusOr<FileDescriptor> LockFile(const fs::path& path) {
  SOM_ASSIGN_OR_RETURN(FileDescriptor file, OpenFile(path, O_RDWR | O_CREAT));
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) return MakeErrnoError("lock", path.native());
  return file;
}

}  // namespace som
