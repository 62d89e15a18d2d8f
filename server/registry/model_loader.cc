#include "server/registry/model_loader.h"

#include <cstddef>
#include <filesystem>
#include <utility>

#include "core/util/file_util.h"
#include "core/util/status.h"

namespace som::server {
namespace {

constexpr std::string_view kReservationPurpose = "the model";

absl::StatusOr<std::shared_ptr<ModelVersion>> EstimateAndDecodeVersion(
    std::string_view name, std::string_view file_contents, MemoryReservation& reservation) {
  SOM_ASSIGN_OR_RETURN(const ModelMemoryEstimate estimate, EstimateModelMemory(file_contents));
  return DecodeVersion(name, file_contents, estimate, reservation);
}

absl::StatusOr<std::shared_ptr<ModelVersion>> ReadVersion(std::string_view name,
                                                          const std::filesystem::path& path,
                                                          MemoryReservation reservation) {
  SOM_ASSIGN_OR_RETURN(const FileMetadata file_metadata, GetFileMetadata(path));
  SOM_RETURN_IF_ERROR(AnnotateStatus(
      path.native(),
      reservation.Resize(ModelMemoryEstimate::kMinDecodingCopyCount * file_metadata.size_bytes,
                         kReservationPurpose)));
  SOM_ASSIGN_OR_RETURN(const std::string file_contents, ReadFile(path));
  auto version = EstimateAndDecodeVersion(name, file_contents, reservation);
  if (!version.ok()) return AnnotateStatus(path.native(), version.status());
  return version;
}

// Adds the version or its load error to `entry`. Returns false if a concurrent writer has removed
// the version from the manifest.
bool LoadVersion(const ModelStore& store, const VersionMetadata& metadata,
                 MemoryReservation reservation, CatalogEntry& entry) {
  const auto version =
      ReadVersion(entry.name, store.models_directory().GetVersionPath(entry.name, metadata.number),
                  std::move(reservation));
  if (version.ok()) {
    (*version)->set_metadata(metadata);
    entry.loaded_versions[metadata.number] = *version;
    return true;
  }
  const absl::StatusOr<Manifest> latest_manifest =
      store.models_directory().ReadManifest(entry.name);
  if (latest_manifest.ok() && latest_manifest->FindVersion(metadata.number) == nullptr) {
    return false;
  }
  entry.load_errors[metadata.number] = version.status();
  return true;
}

CatalogEntry LoadServedVersion(ModelStore& store, const std::string& name,
                               MemoryBudget& memory_budget) {
  CatalogEntry entry = {.name = name};
  while (true) {
    entry.manifest_status = store.LoadManifest(name);
    if (!entry.manifest_status.ok()) return entry;
    const Manifest& manifest = store.GetManifest(name);
    const VersionMetadata* served = manifest.FindVersion(manifest.served_version());
    if (served == nullptr ||
        LoadVersion(store, *served, MemoryReservation(memory_budget, ReservationPriority::kServing),
                    entry)) {
      return entry;
    }
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<ModelVersion>> DecodeVersion(std::string_view name,
                                                            std::string_view file_contents,
                                                            const ModelMemoryEstimate& estimate,
                                                            MemoryReservation& reservation) {
  SOM_RETURN_IF_ERROR(reservation.GrowTo(estimate.decoding_bytes, kReservationPurpose));
  SOM_ASSIGN_OR_RETURN(Model model, DecodeModel(file_contents));
  SOM_RETURN_IF_ERROR(reservation.Resize(estimate.serving_bytes, kReservationPurpose));
  return std::make_shared<ModelVersion>(std::string(name), std::move(model),
                                        std::move(reservation));
}

absl::StatusOr<PreparedVersion> PrepareVersion(std::string_view name, Model model,
                                               MemoryReservation& reservation) {
  SOM_RETURN_IF_ERROR(reservation.GrowTo(
      ModelMemoryEstimate::kMinDecodingCopyCount * GetCellDataBytes(model), kReservationPurpose));
  PreparedVersion prepared = {.file_contents = EncodeModel(model)};
  model = {};
  SOM_ASSIGN_OR_RETURN(prepared.version,
                       EstimateAndDecodeVersion(name, prepared.file_contents, reservation));
  return prepared;
}

absl::StatusOr<std::vector<CatalogEntry>> LoadAllModels(ModelStore& store,
                                                        MemoryBudget& memory_budget) {
  SOM_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                       store.models_directory().ListModelNames());
  std::vector<CatalogEntry> entries;
  for (const std::string& name : names) {
    CatalogEntry entry = LoadServedVersion(store, name, memory_budget);
    if (entry.manifest_status.ok() && store.GetManifest(name).versions.empty()) continue;
    entries.push_back(std::move(entry));
  }
  for (CatalogEntry& entry : entries) {
    if (!entry.manifest_status.ok()) continue;
    const Manifest& manifest = store.GetManifest(entry.name);
    for (const VersionMetadata& metadata : manifest.versions) {
      if (metadata.number != manifest.served_version()) {
        LoadVersion(store, metadata, MemoryReservation(memory_budget), entry);
      }
    }
  }
  return entries;
}

}  // namespace som::server
