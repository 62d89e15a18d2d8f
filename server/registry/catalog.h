#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "server/registry/model_runtime_state.h"
#include "server/registry/model_version.h"
#include "server/storage/manifest.h"

namespace som::server {

// In-memory state of one named model. Immutable once in a catalog; updates are copy-on-write.
struct CatalogEntry {
  std::string name;
  // If not OK, the manifest failed to load and the entry has no versions.
  absl::Status manifest_status;
  std::map<std::uint64_t, std::shared_ptr<const ModelVersion>> loaded_versions;
  std::map<std::uint64_t, absl::Status> load_errors;  // Retained versions that failed to load.
  Manifest manifest;                                  // The most recently applied manifest.
  std::shared_ptr<ModelRuntimeState> runtime_state = std::make_shared<ModelRuntimeState>();

  std::uint64_t served_version() const { return manifest.served_version(); }
  // `number` 0 selects the served version.
  absl::StatusOr<ModelHandle> FindVersion(std::uint64_t number) const;
  // Returns true if the writer may have version `number` and loading it has not been attempted yet.
  bool IsVersionPending(std::uint64_t number) const;
  // `loaded_versions` must not be empty.
  ModelHandle GetServedOrLatestVersion() const;
  // Returns the versions in `load_errors` whose files still exist.
  std::set<std::uint64_t> GetUnloadedVersionsOnDisk() const;

  void AddVersion(std::shared_ptr<const ModelVersion> version);
  // Retains and serves the versions specified by `new_manifest`. If the served map changes,
  // `runtime_state` becomes a successor with a drift window of `window_row_count` rows.
  void ApplyManifest(const Manifest& new_manifest, std::size_t window_row_count);
};

using Catalog = std::map<std::string, std::shared_ptr<const CatalogEntry>, std::less<>>;

// Returns `catalog` with `entry` inserted or replaced, or removed if its manifest has no versions.
std::shared_ptr<const Catalog> MakeUpdatedCatalog(Catalog catalog, CatalogEntry entry);

}  // namespace som::server
