#include "server/registry/catalog.h"

#include <format>
#include <tuple>
#include <utility>

#include "core/util/status.h"

namespace som::server {
namespace {

// Hits are comparable only between versions with the same root version. Codebook shapes are also
// compared, because version numbers are reused after a backup is restored.
bool AreHitsCompatible(const ModelVersion& a, const ModelVersion& b) {
  const auto get_key = [](const ModelVersion& version) {
    const Matrix& codebook = version.model().cells;
    return std::tuple(version.metadata().root_version, codebook.row_count(), codebook.width());
  };
  return get_key(a) == get_key(b);
}

}  // namespace

absl::StatusOr<ModelHandle> CatalogEntry::FindVersion(std::uint64_t number) const {
  if (number == 0) number = served_version();
  if (number == 0) {
    return FailedPreconditionErrorf(
        "model {:?} has only staged versions; promote one, or specify a version number", name);
  }
  if (const auto it = loaded_versions.find(number); it != loaded_versions.end()) {
    return ModelHandle{.version = it->second,
                       .is_served = number == served_version(),
                       .runtime_state = runtime_state};
  }
  if (const auto it = load_errors.find(number); it != load_errors.end()) {
    return FailedPreconditionErrorf(
        "version {} of model {:?} could not be loaded, so promote or train another version: {}",
        number, name, GetMessage(it->second));
  }
  return absl::NotFoundError(std::format("model {:?} has no version {}", name, number));
}

bool CatalogEntry::IsVersionPending(std::uint64_t number) const {
  return number >= manifest.next_version_number ||
         (manifest.FindVersion(number) && !loaded_versions.contains(number) &&
          !load_errors.contains(number));
}

ModelHandle CatalogEntry::GetServedOrLatestVersion() const {
  return *FindVersion(loaded_versions.contains(served_version()) ? served_version()
                                                                 : loaded_versions.rbegin()->first);
}

std::set<std::uint64_t> CatalogEntry::GetUnloadedVersionsOnDisk() const {
  std::set<std::uint64_t> numbers;
  for (const auto& [number, status] : load_errors) {
    if (!absl::IsNotFound(status)) numbers.insert(number);
  }
  return numbers;
}

void CatalogEntry::AddVersion(std::shared_ptr<const ModelVersion> version) {
  const std::uint64_t number = version->number();
  load_errors.erase(number);
  loaded_versions[number] = std::move(version);
}

void CatalogEntry::ApplyManifest(const Manifest& new_manifest, std::size_t window_row_count) {
  const auto old_served = loaded_versions.find(served_version());
  const auto new_served = loaded_versions.find(new_manifest.served_version());
  const bool is_same_map = old_served != loaded_versions.end() &&
                           new_served != loaded_versions.end() &&
                           AreHitsCompatible(*old_served->second, *new_served->second);
  if (!is_same_map) {
    runtime_state = std::make_shared<ModelRuntimeState>(*runtime_state, window_row_count);
  }
  manifest = new_manifest;

  const auto is_removed = [&](const auto& item) {
    return manifest.FindVersion(item.first) == nullptr;
  };
  std::erase_if(loaded_versions, is_removed);
  std::erase_if(load_errors, is_removed);
}

std::shared_ptr<const Catalog> MakeUpdatedCatalog(Catalog catalog, CatalogEntry entry) {
  const auto shared_entry = std::make_shared<const CatalogEntry>(std::move(entry));
  catalog.erase(shared_entry->name);
  if (!shared_entry->manifest.versions.empty()) catalog.emplace(shared_entry->name, shared_entry);
  return std::make_shared<const Catalog>(std::move(catalog));
}

}  // namespace som::server
