#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/registry/catalog.h"
#include "server/registry/registry.h"
#include "server/registry/sync_error_tracker.h"
#include "server/storage/cancellable_reader.h"

namespace som::server {

// Synchronizes a catalog with a data directory that another server writes, or with a copy of it.
//
// A manifest is applied only after its served version has been verified and loaded; until then the
// catalog entry is unchanged. Only a manifest can delete a model: missing files are an error.
class ReplicaSyncer {
 public:
  // All arguments must outlive the syncer, which must be the only writer of `catalog`.
  ReplicaSyncer(const RegistryOptions& options, MemoryBudget& memory_budget,
                std::atomic<std::shared_ptr<const Catalog>>& catalog);

  // Not thread-safe.
  void Poll(const std::stop_token& stop);
  // Returns the errors that currently prevent synchronization. Thread-safe.
  std::vector<std::string> GetSyncErrors() const { return error_tracker_.GetMessages(); }

 private:
  using LoadResult = absl::StatusOr<std::shared_ptr<const ModelVersion>>;

  // Exponential backoff state of a version that failed to load. The version to be served bypasses
  // the backoff if its file differs from `file_metadata`.
  struct LoadRetryState {
    VersionMetadata metadata;
    absl::Status last_error;
    std::optional<FileMetadata> file_metadata;  // Set if the last attempt read the file.
    int attempt_count = 0;
    std::uint64_t next_attempt_poll = 0;
  };

  absl::Status SyncAllModels(const CancellableReader& reader);
  absl::Status SyncModel(const CancellableReader& reader, const std::string& name,
                         const Manifest& polled_manifest);
  absl::Status ApplyManifest(const CancellableReader& reader, const std::string& name,
                             const Manifest& manifest);
  void RecordSyncError(const std::string& name, const absl::StatusOr<Manifest>& manifest,
                       const absl::Status& error);

  // An inactive version is retained but not served.
  void LoadInactiveVersions(const CancellableReader& reader,
                            const CancellableReader::ManifestMap& manifests);
  void LoadInactiveVersion(const CancellableReader& reader, const std::string& name,
                           const VersionMetadata& metadata);
  void EvictInactiveVersions(std::size_t required_bytes);

  LoadResult LoadVersionWithBackoff(const CancellableReader& reader, const std::string& name,
                                    const VersionMetadata& metadata, ReservationPriority priority);
  LoadResult TryLoadVersion(const CancellableReader& reader, const std::string& name,
                            ReservationPriority priority, LoadRetryState& retry_state);

  // Returns an empty entry if `name` is not in the catalog.
  std::shared_ptr<const CatalogEntry> GetEntry(const std::string& name) const;
  void UpdateCatalog(CatalogEntry entry);

  const RegistryOptions* options_;
  MemoryBudget* memory_budget_;
  std::atomic<std::shared_ptr<const Catalog>>* catalog_;
  ModelsDirectory models_directory_;
  SyncErrorTracker error_tracker_;
  std::map<std::string, std::map<std::uint64_t, LoadRetryState>> retry_states_;
  std::uint64_t poll_count_ = 0;
};

}  // namespace som::server
