#include "server/registry/replica_syncer.h"

#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <chrono>
#include <format>
#include <ranges>
#include <utility>

#include "core/io/model_file.h"
#include "core/util/status.h"
#include "server/registry/model_loader.h"
#include "server/util/background_executor.h"

namespace som::server {
namespace {

// Files up to this size cost little more than one request, whereas a background thread could be
// starved for seconds.
constexpr std::size_t kMaxInlineLoadBytes = 256 << 10;

absl::Status RunLoadTask(std::size_t file_bytes, int thread_count,
                         const std::function<absl::Status()>& task) {
  if (file_bytes > kMaxInlineLoadBytes) return RunInBackground(thread_count, task);
  return tbb::task_arena(1).execute([&] { return CatchExceptions(task); });
}

bool IsUpToDate(const CatalogEntry& entry, const Manifest& manifest) {
  if (!entry.manifest_status.ok()) return false;
  if (manifest.versions.empty()) return entry.manifest.versions.empty();
  return entry.manifest == manifest && !entry.load_errors.contains(entry.served_version());
}

// Version numbers are reused after a backup is restored.
bool HasReusedVersionNumbers(const Manifest& before, const Manifest& after) {
  return std::ranges::any_of(before.versions, [&](const VersionMetadata& old_metadata) {
    const VersionMetadata* metadata = after.FindVersion(old_metadata.number);
    return metadata != nullptr && *metadata != old_metadata;
  });
}

// Returns a log message, or nullopt if the served version is unchanged or is a newly learned one.
// Incremental learning can add unboundedly many versions, so those are not logged.
std::optional<std::string> DescribeVersionChange(const CatalogEntry& before,
                                                 const Manifest& after) {
  if (after.versions.empty()) return std::format("deleted {}", before.name);
  const VersionMetadata* served = after.FindVersion(after.served_version());
  const auto previously_served = before.FindVersion(0);
  if (served == nullptr ||
      (previously_served.ok() && (*previously_served)->metadata() == *served) ||
      (served->origin == Origin::kLearned && served == &after.versions.back())) {
    return std::nullopt;
  }
  return std::format("serving {}, version {}", before.name, served->number);
}

}  // namespace

ReplicaSyncer::ReplicaSyncer(const RegistryOptions& options, MemoryBudget& memory_budget,
                             std::atomic<std::shared_ptr<const Catalog>>& catalog)
    : options_(&options),
      memory_budget_(&memory_budget),
      catalog_(&catalog),
      models_directory_(options.data_directory),
      error_tracker_(options.replica_sync.on_error) {}

void ReplicaSyncer::Poll(const std::stop_token& stop) {
  ++poll_count_;
  const ReplicaSyncOptions& sync_options = options_->replica_sync;
  const std::string directory = models_directory_.path();
  const auto format_sync_error = [&](std::string_view cause) {
    return std::format("cannot sync any model, keeping the loaded versions: {}", cause);
  };
  const CancellableReader reader(models_directory_, stop, sync_options.stall_timeout, [&] {
    const std::chrono::duration<double> timeout = sync_options.stall_timeout;
    error_tracker_.RecordConfirmedError(
        directory, format_sync_error(std::format("a read in {} has been blocked for more than {}",
                                                 directory, timeout)));
  });
  const absl::Status status = CatchExceptions([&] { return SyncAllModels(reader); });
  if (reader.stop_requested()) return;
  if (!status.ok()) error_tracker_.RecordError(directory, format_sync_error(GetMessage(status)));
  for (const std::string& key : error_tracker_.FinishPoll()) {
    if (status.ok()) sync_options.on_change(std::format("resumed syncing {}", key));
  }
}

absl::Status ReplicaSyncer::SyncAllModels(const CancellableReader& reader) {
  SOM_ASSIGN_OR_RETURN(CancellableReader::ManifestMap manifests, reader.ReadManifests());
  if (manifests.empty() && !catalog_->load()->empty()) {
    return FailedPreconditionErrorf("{} is missing or empty; is the volume mounted?",
                                    models_directory_.path().string());
  }
  for (const auto catalog = catalog_->load();
       const std::string& name : std::views::keys(*catalog)) {
    manifests.try_emplace(name, Manifest());
  }
  for (const auto& [name, manifest] : manifests) {
    const absl::Status status =
        manifest.ok() ? SyncModel(reader, name, *manifest) : manifest.status();
    if (reader.stop_requested()) return status;
    if (!status.ok()) RecordSyncError(name, manifest, status);
  }
  LoadInactiveVersions(reader, manifests);
  return absl::OkStatus();
}

absl::Status ReplicaSyncer::SyncModel(const CancellableReader& reader, const std::string& name,
                                      const Manifest& polled_manifest) {
  if (IsUpToDate(*GetEntry(name), polled_manifest)) return absl::OkStatus();
  // Reread the manifest: the writer may have pruned the polled version while other models loaded.
  SOM_ASSIGN_OR_RETURN(const Manifest manifest, reader.ReadManifest(name));
  if (manifest == Manifest() && !GetEntry(name)->manifest.versions.empty()) {
    return FailedPreconditionErrorf("{} is missing, but the model was not deleted",
                                    models_directory_.GetManifestPath(name).string());
  }
  return ApplyManifest(reader, name, manifest);
}

absl::Status ReplicaSyncer::ApplyManifest(const CancellableReader& reader, const std::string& name,
                                          const Manifest& manifest) {
  std::erase_if(retry_states_[name], [&](const auto& item) {
    return !std::ranges::contains(manifest.versions, item.second.metadata);
  });
  std::shared_ptr<const ModelVersion> served;
  if (const VersionMetadata* metadata = manifest.FindVersion(manifest.served_version())) {
    const absl::StatusOr<ModelHandle> loaded = GetEntry(name)->FindVersion(metadata->number);
    const bool is_loaded = loaded.ok() && (*loaded)->metadata() == *metadata;
    SOM_ASSIGN_OR_RETURN(served, is_loaded ? loaded->version
                                           : LoadVersionWithBackoff(reader, name, *metadata,
                                                                    ReservationPriority::kServing));
  }
  CatalogEntry entry = *GetEntry(name);
  const std::optional<std::string> change_message = DescribeVersionChange(entry, manifest);
  if (!entry.manifest_status.ok() || HasReusedVersionNumbers(entry.manifest, manifest)) {
    entry = {.name = name};
  }
  if (served) entry.AddVersion(std::move(served));
  entry.ApplyManifest(manifest, options_->window_row_count);
  UpdateCatalog(std::move(entry));
  if (change_message) options_->replica_sync.on_change(*change_message);
  return absl::OkStatus();
}

void ReplicaSyncer::RecordSyncError(const std::string& name,
                                    const absl::StatusOr<Manifest>& manifest,
                                    const absl::Status& error) {
  const auto entry = GetEntry(name);
  const bool is_startup_error =
      manifest.ok() ? entry->manifest == *manifest : !entry->manifest_status.ok();
  if (is_startup_error) return;
  error_tracker_.RecordError(
      name, std::format("cannot sync model {:?}, keeping the loaded versions: {}", name,
                        GetMessage(error)));
}

void ReplicaSyncer::LoadInactiveVersions(const CancellableReader& reader,
                                         const CancellableReader::ManifestMap& manifests) {
  const auto deadline = std::chrono::steady_clock::now() + options_->replica_sync.poll_interval;
  for (const auto& [name, manifest] : manifests) {
    const auto entry = GetEntry(name);
    if (!manifest.ok() || entry->manifest != *manifest) continue;
    for (const VersionMetadata& metadata : std::views::reverse(manifest->versions)) {
      if (metadata.number == entry->served_version() ||
          entry->loaded_versions.contains(metadata.number)) {
        continue;
      }
      LoadInactiveVersion(reader, name, metadata);
      if (reader.stop_requested() || std::chrono::steady_clock::now() > deadline) return;
    }
  }
}

void ReplicaSyncer::LoadInactiveVersion(const CancellableReader& reader, const std::string& name,
                                        const VersionMetadata& metadata) {
  const LoadResult version =
      LoadVersionWithBackoff(reader, name, metadata, ReservationPriority::kNormal);
  const auto current = GetEntry(name);
  if (!version.ok()) {
    const bool is_persistent = retry_states_[name][metadata.number].attempt_count > 1;
    if (!is_persistent || current->load_errors.contains(metadata.number) ||
        reader.stop_requested()) {
      return;
    }
    options_->replica_sync.on_error(GetMessage(version.status()));
  }
  CatalogEntry entry = *current;
  if (version.ok()) {
    entry.AddVersion(*version);
  } else {
    entry.load_errors[metadata.number] = version.status();
  }
  UpdateCatalog(std::move(entry));
}

// Evicts inactive versions, oldest first, until `required_bytes` and the headroom fit in the
// budget.
void ReplicaSyncer::EvictInactiveVersions(std::size_t required_bytes) {
  std::vector<std::shared_ptr<const ModelVersion>> inactive_versions;
  std::size_t projected_bytes = memory_budget_->used_bytes() + required_bytes;
  std::size_t inactive_bytes = 0;
  if (projected_bytes + memory_budget_->headroom_bytes() <= memory_budget_->limit_bytes()) return;
  for (const auto catalog = catalog_->load(); const auto& entry : std::views::values(*catalog)) {
    for (const auto& [number, version] : entry->loaded_versions) {
      if (number == entry->served_version()) continue;
      inactive_versions.push_back(version);
      inactive_bytes += version->reserved_bytes();
    }
  }
  // Evict nothing if evicting everything would not free enough.
  if (projected_bytes - inactive_bytes > memory_budget_->limit_bytes()) return;
  std::ranges::sort(inactive_versions, {},
                    [](const auto& version) { return version->metadata().create_time; });
  for (const auto& version : inactive_versions) {
    if (projected_bytes + memory_budget_->headroom_bytes() <= memory_budget_->limit_bytes()) return;
    projected_bytes -= version->reserved_bytes();
    CatalogEntry entry = *GetEntry(version->name());
    entry.loaded_versions.erase(version->number());
    UpdateCatalog(std::move(entry));
  }
}

ReplicaSyncer::LoadResult ReplicaSyncer::LoadVersionWithBackoff(const CancellableReader& reader,
                                                                const std::string& name,
                                                                const VersionMetadata& metadata,
                                                                ReservationPriority priority) {
  LoadRetryState& retry_state = retry_states_[name][metadata.number];
  retry_state.metadata = metadata;
  if (poll_count_ < retry_state.next_attempt_poll) {
    if (priority != ReservationPriority::kServing) return retry_state.last_error;
    const auto file_metadata =
        reader.GetFileMetadata(models_directory_.GetVersionPath(name, metadata.number));
    if (file_metadata.ok() && *file_metadata == retry_state.file_metadata) {
      return retry_state.last_error;
    }
  }
  LoadResult version = TryLoadVersion(reader, name, priority, retry_state);
  if (version.ok()) {
    retry_states_[name].erase(metadata.number);
  } else {
    constexpr int kMaxBackoffExponent = 6;
    retry_state.last_error = version.status();
    retry_state.next_attempt_poll =
        poll_count_ + (1U << std::min(retry_state.attempt_count++, kMaxBackoffExponent));
  }
  return version;
}

ReplicaSyncer::LoadResult ReplicaSyncer::TryLoadVersion(const CancellableReader& reader,
                                                        const std::string& name,
                                                        ReservationPriority priority,
                                                        LoadRetryState& retry_state) {
  const std::filesystem::path path =
      models_directory_.GetVersionPath(name, retry_state.metadata.number);
  retry_state.file_metadata.reset();
  SOM_ASSIGN_OR_RETURN(const FileMetadata file_metadata, reader.GetFileMetadata(path));
  MemoryReservation reservation(*memory_budget_, priority);
  const auto reserve_memory = [&](std::size_t bytes) {
    if (priority == ReservationPriority::kServing && bytes > reservation.bytes()) {
      EvictInactiveVersions(bytes - reservation.bytes());
    }
    return AnnotateStatus(path.native(), reservation.GrowTo(bytes, "the model"));
  };
  SOM_RETURN_IF_ERROR(
      reserve_memory(ModelMemoryEstimate::kMinDecodingCopyCount * file_metadata.size_bytes));
  std::string file_contents;
  ModelMemoryEstimate estimate;
  SOM_RETURN_IF_ERROR(
      RunLoadTask(file_metadata.size_bytes, /*thread_count=*/1, [&]() -> absl::Status {
        SOM_ASSIGN_OR_RETURN(file_contents, reader.ReadFile(path));
        retry_state.file_metadata = file_metadata;
        const absl::StatusOr<ModelMemoryEstimate> estimate_result =
            EstimateModelMemory(file_contents);
        estimate = estimate_result.value_or(estimate);
        return AnnotateStatus(path.native(), estimate_result.status());
      }));
  SOM_RETURN_IF_ERROR(reserve_memory(estimate.decoding_bytes));
  std::shared_ptr<ModelVersion> version;
  const auto decode_version = [&]() -> absl::Status {
    SOM_ASSIGN_OR_RETURN(version, DecodeVersion(name, file_contents, estimate, reservation));
    return absl::OkStatus();
  };
  SOM_RETURN_IF_ERROR(AnnotateStatus(
      path.native(),
      RunLoadTask(file_metadata.size_bytes, options_->thread_count, decode_version)));
  version->set_metadata(retry_state.metadata);
  return version;
}

std::shared_ptr<const CatalogEntry> ReplicaSyncer::GetEntry(const std::string& name) const {
  const auto catalog = catalog_->load();
  const auto it = catalog->find(name);
  return it == catalog->end() ? std::make_shared<const CatalogEntry>(name) : it->second;
}

void ReplicaSyncer::UpdateCatalog(CatalogEntry entry) {
  catalog_->store(MakeUpdatedCatalog(*catalog_->load(), std::move(entry)));
}

}  // namespace som::server
