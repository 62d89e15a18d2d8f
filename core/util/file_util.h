#pragma once

// File operations. Errors name the path, and have the codes of MakeErrnoError.

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/util/file_descriptor.h"

namespace som {

// Changes whenever the contents do, unless the size is equal and the clock has not advanced.
struct FileMetadata {
  std::size_t size_bytes = 0;
  std::filesystem::file_time_type modification_time;

  bool operator==(const FileMetadata&) const = default;
};

absl::StatusOr<FileMetadata> GetFileMetadata(const std::filesystem::path& path);
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);
// Returns the entry names in unspecified order, or none if `directory` does not exist.
absl::StatusOr<std::vector<std::string>> ListDirectory(const std::filesystem::path& directory);

// Writes all of `contents`, retrying partial writes. `name` identifies `fd` in the error message.
absl::Status WriteAll(int fd, std::string_view contents, std::string_view name);
absl::Status WriteToStdout(std::string_view contents);
// Writes to a path that the user chose: a regular file is replaced atomically and keeps its
// permissions, a device or pipe is written in place, and "-" is standard output.
absl::Status WriteOutputFile(const std::string& path, std::string_view contents);

// The rest is for a data directory. Only the owner can access the files and directories it creates.

// Replaces `path` atomically: after a crash it has the old or the new contents, and after an error
// the old. The new contents are durable only after SyncDirectory.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view contents);
absl::Status SyncDirectory(const std::filesystem::path& directory);
// ReplaceFile followed by SyncDirectory.
absl::Status ReplaceFileDurably(const std::filesystem::path& path, std::string_view contents);
// Returns whether `name` is that of a temporary file left by an interrupted ReplaceFile.
bool IsTemporaryFile(std::string_view name);

// Durably creates `directory` and any missing parents.
absl::Status CreateDirectories(const std::filesystem::path& directory);
// Best-effort removal. Returns whether it succeeded.
bool TryRemoveFile(const std::filesystem::path& path);

// Holds an exclusive lock on `path` until the result is closed or the process exits. Returns
// ALREADY_EXISTS if it is already locked.
absl::StatusOr<FileDescriptor> LockFile(const std::filesystem::path& path);

}  // namespace som
