#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "core/util/file_util.h"
#include "server/storage/manifest.h"
#include "server/storage/model_store.h"

namespace som::server {

// Reads from a data directory whose mount may hang. System calls on such a mount are
// uninterruptible, so each read runs on a detached thread. If `stop` is requested, the read returns
// CANCELLED and the thread is abandoned.
class CancellableReader {
 public:
  using ManifestMap = std::map<std::string, absl::StatusOr<Manifest>>;

  // Calls `on_stall` once for each read that exceeds `stall_timeout`, then continues waiting.
  CancellableReader(ModelsDirectory models_directory, std::stop_token stop,
                    std::chrono::milliseconds stall_timeout, std::function<void()> on_stall)
      : models_directory_(std::move(models_directory)),
        stop_(std::move(stop)),
        stall_timeout_(stall_timeout),
        on_stall_(std::move(on_stall)) {}

  bool stop_requested() const { return stop_.stop_requested(); }

  absl::StatusOr<ManifestMap> ReadManifests() const;
  absl::StatusOr<Manifest> ReadManifest(const std::string& name) const;
  absl::StatusOr<FileMetadata> GetFileMetadata(const std::filesystem::path& path) const;
  absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) const;

 private:
  // `read` must capture by value, since it may outlive the caller.
  template <typename Result>
  absl::StatusOr<Result> RunOnDetachedThread(std::function<absl::StatusOr<Result>()> read) const;

  ModelsDirectory models_directory_;
  std::stop_token stop_;
  std::chrono::milliseconds stall_timeout_;
  std::function<void()> on_stall_;
};

}  // namespace som::server
