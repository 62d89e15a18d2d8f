#include "server/registry/registry.h"

#include <chrono>
#include <condition_variable>
#include <format>
#include <utility>

#include "core/model/schema_compatibility.h"
#include "core/util/status.h"
#include "server/registry/model_loader.h"
#include "server/registry/replica_syncer.h"
#include "server/storage/manifest.h"
#include "server/storage/model_store.h"
#include "server/util/background_executor.h"

namespace som::server {

absl::StatusOr<std::unique_ptr<Registry>> Registry::Open(RegistryOptions options,
                                                         MemoryBudget& memory_budget) {
  SOM_ASSIGN_OR_RETURN(auto store, ModelStore::Open(options.data_directory, options.read_only));
  SOM_ASSIGN_OR_RETURN(std::vector<CatalogEntry> entries, LoadAllModels(*store, memory_budget));
  auto catalog = std::make_shared<Catalog>();
  for (CatalogEntry& entry : entries) {
    entry.ApplyManifest(store->GetManifest(entry.name), options.window_row_count);
    const auto shared_entry = std::make_shared<const CatalogEntry>(std::move(entry));
    catalog->emplace(shared_entry->name, shared_entry);
  }
  std::unique_ptr<Registry> registry(
      new Registry(std::move(options), memory_budget, std::move(store)));
  registry->catalog_.store(std::move(catalog));
  if (registry->options_.read_only) {
    registry->syncer_ =
        std::make_unique<ReplicaSyncer>(registry->options_, memory_budget, registry->catalog_);
    registry->poll_thread_ = std::jthread(std::bind_front(&Registry::RunPollLoop, registry.get()));
  }
  return registry;
}

Registry::Registry(RegistryOptions options, MemoryBudget& memory_budget,
                   std::unique_ptr<ModelStore> store)
    : options_(std::move(options)), memory_budget_(&memory_budget), store_(std::move(store)) {}

Registry::~Registry() = default;

void Registry::Poll(const std::stop_token& stop) {
  const std::scoped_lock lock(write_mutex_);
  if (syncer_) syncer_->Poll(stop);
}

void Registry::RunPollLoop(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  const auto is_stop_requested = [&] { return stop.stop_requested(); };
  while (!timer.wait_for(lock, stop, options_.replica_sync.poll_interval, is_stop_requested)) {
    Poll(stop);
  }
}

absl::StatusOr<std::shared_ptr<const CatalogEntry>> Registry::FindEntry(
    std::string_view name) const {
  const auto catalog = catalog_.load();
  const auto it = catalog->find(name);
  if (it == catalog->end()) {
    SOM_RETURN_IF_ERROR(ValidateModelName(name));
    return absl::NotFoundError(std::format("model {:?} not found", name));
  }
  if (const absl::Status& status = it->second->manifest_status; !status.ok()) {
    return FailedPreconditionErrorf(
        "model {:?} could not be loaded, so restore or remove its directory and restart: {}", name,
        GetMessage(status));
  }
  return it->second;
}

absl::StatusOr<ModelHandle> Registry::FindVersion(std::string_view name,
                                                  std::uint64_t version) const {
  SOM_ASSIGN_OR_RETURN(const auto entry, FindEntry(name));
  // A client may request a version that another replica returned. UNAVAILABLE makes it retry.
  if (options_.read_only && entry->IsVersionPending(version)) {
    return absl::UnavailableError(std::format(
        "version {} of model {:?} has not been synced to this replica, or does not exist", version,
        name));
  }
  return entry->FindVersion(version);
}

std::vector<ModelHandle> Registry::ListModels() const {
  const auto catalog = catalog_.load();
  std::vector<ModelHandle> handles;
  for (const auto& [name, entry] : *catalog) {
    if (!entry->loaded_versions.empty()) handles.push_back(entry->GetServedOrLatestVersion());
  }
  return handles;
}

absl::StatusOr<std::vector<ModelHandle>> Registry::ListVersions(std::string_view name) const {
  SOM_ASSIGN_OR_RETURN(const auto entry, FindEntry(name));
  std::vector<ModelHandle> handles;
  for (const auto& [number, version] : entry->loaded_versions) {
    handles.push_back(*entry->FindVersion(number));
  }
  return handles;
}

std::optional<ModelHandle> Registry::FindCurrentVersion(std::string_view name) const {
  const auto entry = FindEntry(name);
  if (!entry.ok() || (*entry)->loaded_versions.empty()) return std::nullopt;
  return (*entry)->GetServedOrLatestVersion();
}

std::optional<FeatureSchema> Registry::GetFeatureSchema(std::string_view name) const {
  return FindCurrentVersion(name).transform(
      [](const ModelHandle& handle) { return handle->model().schema; });
}

std::vector<std::string> Registry::GetLoadErrors() const {
  const auto catalog = catalog_.load();
  std::vector<std::string> errors;
  if (syncer_) errors = syncer_->GetSyncErrors();
  for (const auto& [name, entry] : *catalog) {
    if (!entry->manifest_status.ok()) errors.emplace_back(entry->manifest_status.message());
    for (const auto& [number, status] : entry->load_errors) errors.emplace_back(status.message());
  }
  return errors;
}

absl::Status Registry::CheckWritable() const {
  if (!options_.read_only) return absl::OkStatus();
  return FailedPreconditionErrorf(
      "this server runs with --read-only; send write requests to the writer");
}

absl::Status Registry::CheckCanPublish(std::string_view name) const {
  SOM_RETURN_IF_ERROR(CheckWritable());
  if (auto status = FindEntry(name).status(); !absl::IsNotFound(status)) return status;
  if (catalog_.load()->size() < options_.max_models) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      std::format("the server is at its limit of {} models; delete one or raise --max-models",
                  options_.max_models));
}

absl::Status Registry::CheckParent(const PublishOptions& publish_options) const {
  if (!publish_options.parent) return absl::OkStatus();
  const ModelHandle& parent = *publish_options.parent;
  const absl::StatusOr<ModelHandle> current = FindVersion(parent->name(), parent->number());
  const bool must_be_served = parent.is_served && !publish_options.staged;
  if (current.ok() && (current->is_served || !must_be_served)) return absl::OkStatus();
  return absl::AbortedError(std::format(
      "version {} of model {:?} was {} while a new version was being derived from it, so nothing "
      "was published; retry from the served version",
      parent->number(), parent->name(), FindEntry(parent->name()).ok() ? "replaced" : "deleted"));
}

absl::StatusOr<ModelHandle> Registry::Publish(std::string_view name, Model model,
                                              const PublishOptions& publish_options) {
  return Publish(name, std::move(model), publish_options, MemoryReservation(*memory_budget_));
}

absl::StatusOr<ModelHandle> Registry::Publish(std::string_view name, Model model,
                                              const PublishOptions& publish_options,
                                              MemoryReservation reservation) {
  // Prepare the version outside the lock, and retry if the served schema changed concurrently.
  while (true) {
    SOM_RETURN_IF_ERROR(CheckCanPublish(name));
    SOM_RETURN_IF_ERROR(CheckParent(publish_options));
    const std::optional<FeatureSchema> schema = GetFeatureSchema(name);
    PreparedVersion prepared;
    const auto prepare_version = [&]() -> absl::Status {
      SOM_RETURN_IF_ERROR(ValidateModel(model));
      if (schema) {
        SOM_RETURN_IF_ERROR(
            EnforceSchemaCompatibility(*schema, publish_options.allow_new_features, model));
      }
      SOM_ASSIGN_OR_RETURN(prepared, PrepareVersion(name, std::move(model), reservation));
      return absl::OkStatus();
    };
    SOM_RETURN_IF_ERROR(RunInBackground(options_.thread_count, prepare_version));
    const std::scoped_lock lock(write_mutex_);
    if (schema == GetFeatureSchema(name)) return AddVersion(name, prepared, publish_options);
    model = prepared.version->model();
  }
}

absl::StatusOr<ModelHandle> Registry::AddVersion(std::string_view name,
                                                 const PreparedVersion& prepared,
                                                 const PublishOptions& publish_options) {
  SOM_RETURN_IF_ERROR(CheckCanPublish(name));
  SOM_RETURN_IF_ERROR(CheckParent(publish_options));
  Manifest manifest = store_->GetManifest(name);
  const std::uint64_t number = manifest.next_version_number++;
  manifest.versions.push_back(
      {.number = number,
       .origin = publish_options.origin,
       .create_time = std::chrono::system_clock::now(),
       .root_version =
           publish_options.parent ? (*publish_options.parent)->metadata().root_version : number,
       .job_id = publish_options.job_id});
  prepared.version->set_metadata(manifest.versions.back());
  manifest.staged_versions.insert(number);
  if (!publish_options.staged) manifest.SetServedVersion(number);
  if (const auto entry = FindEntry(name); entry.ok()) {
    manifest.PruneVersions(options_.keep_versions, (*entry)->GetUnloadedVersionsOnDisk());
  }
  SOM_RETURN_IF_ERROR(Commit(name, manifest, prepared));
  return FindVersion(name, number);
}

absl::StatusOr<ModelHandle> Registry::Promote(std::string_view name, std::uint64_t version) {
  SOM_RETURN_IF_ERROR(CheckWritable());
  const std::scoped_lock lock(write_mutex_);
  SOM_ASSIGN_OR_RETURN(const auto entry, FindEntry(name));
  Manifest manifest = store_->GetManifest(name);
  if (version == 0) {
    version = manifest.GetPromotionCandidate();
    if (version == manifest.served_version() && !manifest.staged_versions.empty()) {
      return FailedPreconditionErrorf(
          "model {:?} already serves its newest version, {}; promote another by its number", name,
          version);
    }
  }
  SOM_RETURN_IF_ERROR(entry->FindVersion(version).status());
  manifest.SetServedVersion(version);
  SOM_RETURN_IF_ERROR(Commit(name, manifest, {}));
  return FindVersion(name);
}

absl::StatusOr<ModelHandle> Registry::RollBack(std::string_view name) {
  SOM_RETURN_IF_ERROR(CheckWritable());
  const std::scoped_lock lock(write_mutex_);
  SOM_ASSIGN_OR_RETURN(const auto entry, FindEntry(name));
  Manifest manifest = store_->GetManifest(name);
  std::erase_if(manifest.served_history, [&](std::uint64_t number) {
    return number == entry->served_version() || !entry->loaded_versions.contains(number);
  });
  if (manifest.served_history.empty()) {
    return FailedPreconditionErrorf(
        "model {:?} has no previously served version; promote one by its number", name);
  }
  SOM_RETURN_IF_ERROR(Commit(name, manifest, {}));
  return FindVersion(name);
}

absl::Status Registry::Delete(std::string_view name) {
  SOM_RETURN_IF_ERROR(CheckWritable());
  const std::scoped_lock lock(write_mutex_);
  SOM_RETURN_IF_ERROR(FindEntry(name).status());
  return Commit(name, {.next_version_number = store_->GetManifest(name).next_version_number}, {});
}

// Builds the new catalog before the disk write, so that std::bad_alloc cannot leave it stale.
absl::Status Registry::Commit(std::string_view name, const Manifest& manifest,
                              const PreparedVersion& prepared) {
  const auto old_entry = FindEntry(name);
  CatalogEntry entry = old_entry.ok() ? **old_entry : CatalogEntry{.name = std::string(name)};
  if (prepared.version) entry.AddVersion(prepared.version);
  entry.ApplyManifest(manifest, options_.window_row_count);
  auto catalog = MakeUpdatedCatalog(*catalog_.load(), std::move(entry));
  SOM_RETURN_IF_ERROR(store_->Commit(name, manifest, prepared.file_contents));
  catalog_.store(std::move(catalog));
  return absl::OkStatus();
}

}  // namespace som::server
