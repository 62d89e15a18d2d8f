#include "server/storage/cancellable_reader.h"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/util/status.h"
#include "server/util/background_executor.h"

namespace som::server {

template <typename Result>
absl::StatusOr<Result> CancellableReader::RunOnDetachedThread(
    std::function<absl::StatusOr<Result>()> read) const {
  struct SharedState {
    std::mutex mutex;
    std::condition_variable_any result_ready;
    std::optional<absl::StatusOr<Result>> result;
  };
  const auto state = std::make_shared<SharedState>();
  std::thread([state, read = std::move(read)] {
    absl::StatusOr<Result> result;
    const absl::Status status = CatchExceptions([&] {
      result = read();
      return absl::OkStatus();
    });
    if (!status.ok()) result = status;
    const std::scoped_lock lock(state->mutex);
    state->result = std::move(result);
    state->result_ready.notify_one();
  }).detach();

  const auto has_result = [&] { return state->result.has_value(); };
  std::unique_lock lock(state->mutex);
  if (!state->result_ready.wait_for(lock, stop_, stall_timeout_, has_result) && !stop_requested()) {
    on_stall_();
  }
  state->result_ready.wait(lock, stop_, has_result);
  return std::move(state->result).value_or(absl::CancelledError("the server is shutting down"));
}

absl::StatusOr<CancellableReader::ManifestMap> CancellableReader::ReadManifests() const {
  return RunOnDetachedThread<ManifestMap>(
      [directory = models_directory_]() -> absl::StatusOr<ManifestMap> {
        SOM_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.ListModelNames());
        ManifestMap manifests;
        for (const std::string& name : names) manifests.emplace(name, directory.ReadManifest(name));
        return manifests;
      });
}

absl::StatusOr<Manifest> CancellableReader::ReadManifest(const std::string& name) const {
  return RunOnDetachedThread<Manifest>(
      [directory = models_directory_, name] { return directory.ReadManifest(name); });
}

absl::StatusOr<FileMetadata> CancellableReader::GetFileMetadata(
    const std::filesystem::path& path) const {
  return RunOnDetachedThread<FileMetadata>([path] { return som::GetFileMetadata(path); });
}

absl::StatusOr<std::string> CancellableReader::ReadFile(const std::filesystem::path& path) const {
  return RunOnDetachedThread<std::string>([path] { return som::ReadFile(path); });
}

}  // namespace som::server
