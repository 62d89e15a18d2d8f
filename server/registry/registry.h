#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/model.h"
#include "server/registry/catalog.h"
#include "server/registry/model_version.h"
#include "server/util/memory_budget.h"

namespace som::server {

class ReplicaSyncer;
class ModelStore;
struct PreparedVersion;

// Controls how a read-only registry (a replica) synchronizes with the writer.
struct ReplicaSyncOptions {
  std::chrono::milliseconds poll_interval{500};     // Delay between consecutive polls.
  std::chrono::milliseconds stall_timeout{10'000};  // Slower reads are reported as errors.
  // Called with log messages on the polling thread. A persistent error is reported once.
  std::function<void(std::string_view)> on_change = [](std::string_view) {};
  std::function<void(std::string_view)> on_error = [](std::string_view) {};
};

struct RegistryOptions {
  std::filesystem::path data_directory;
  bool read_only = false;
  std::size_t max_models = 1000;
  std::size_t keep_versions = 5;  // Per model; must be >= 1.
  int thread_count = 1;           // Per background task.
  std::size_t window_row_count = DriftWindow::kDefaultCapacity;
  ReplicaSyncOptions replica_sync;
};

struct PublishOptions {
  Origin origin = Origin::kTrained;
  bool staged = false;
  bool allow_new_features = false;
  // The version from which a learned or recalibrated model was derived. Publish returns ABORTED if
  // it has been removed, or if `parent->is_served` is set, `staged` is not, and another version is
  // now served.
  std::optional<ModelHandle> parent;
  std::string job_id;  // Empty unless a training job created the model.
};

// Manages all named models, in memory and on disk. Thread-safe; readers never block on writers.
// Mutations are durable before they become visible, and a failed mutation has no effect.
class Registry {
 public:
  // Loads all readable models; GetLoadErrors reports the others. A writable registry creates the
  // data directory and locks it exclusively. A read-only registry starts polling it.
  // `memory_budget` must outlive the registry and every ModelHandle.
  static absl::StatusOr<std::unique_ptr<Registry>> Open(RegistryOptions options,
                                                        MemoryBudget& memory_budget);
  ~Registry();

  // `version` 0 selects the served version. A read-only registry returns UNAVAILABLE for a version
  // that may not have been replicated yet.
  absl::StatusOr<ModelHandle> FindVersion(std::string_view name, std::uint64_t version = 0) const;
  // Returns each model's served version, or else its latest, sorted by name.
  std::vector<ModelHandle> ListModels() const;
  // Returns the loaded versions, oldest first.
  absl::StatusOr<std::vector<ModelHandle>> ListVersions(std::string_view name) const;
  // Returns the served version, or else the latest, or nullopt if no version is loaded.
  std::optional<ModelHandle> FindCurrentVersion(std::string_view name) const;
  // Returns the schema that clients of `name` depend on, or nullopt if no version is loaded.
  std::optional<FeatureSchema> GetFeatureSchema(std::string_view name) const;
  // Returns one message per stored file that failed to load.
  std::vector<std::string> GetLoadErrors() const;

  // Returns OK if `name` can currently accept a new version. Lets callers fail before expensive
  // work.
  absl::Status CheckCanPublish(std::string_view name) const;
  // Validates `model`, permutes its features into the order that `name` serves, and stores it as
  // the next version. Prunes old versions in excess of `keep_versions`.
  absl::StatusOr<ModelHandle> Publish(std::string_view name, Model model,
                                      const PublishOptions& publish_options = {});
  // Like the above, but takes over the `reservation` used to build `model`, so that no other
  // operation can acquire that memory in between.
  absl::StatusOr<ModelHandle> Publish(std::string_view name, Model model,
                                      const PublishOptions& publish_options,
                                      MemoryReservation reservation);
  // `version` 0 selects Manifest::GetPromotionCandidate, and fails if that version is already
  // served while an older one is staged.
  absl::StatusOr<ModelHandle> Promote(std::string_view name, std::uint64_t version);
  absl::StatusOr<ModelHandle> RollBack(std::string_view name);
  absl::Status Delete(std::string_view name);

  // Synchronizes with the writer immediately. A read-only registry also calls this periodically.
  void Poll(const std::stop_token& stop = {});

  const RegistryOptions& options() const { return options_; }

 private:
  Registry(RegistryOptions options, MemoryBudget& memory_budget, std::unique_ptr<ModelStore> store);

  void RunPollLoop(const std::stop_token& stop);
  absl::Status CheckWritable() const;
  absl::StatusOr<std::shared_ptr<const CatalogEntry>> FindEntry(std::string_view name) const;
  absl::Status CheckParent(const PublishOptions& publish_options) const;

  // These require `write_mutex_` to be held.
  absl::StatusOr<ModelHandle> AddVersion(std::string_view name, const PreparedVersion& prepared,
                                         const PublishOptions& publish_options);
  absl::Status Commit(std::string_view name, const Manifest& manifest,
                      const PreparedVersion& prepared);

  RegistryOptions options_;
  MemoryBudget* memory_budget_;
  std::mutex write_mutex_;
  std::unique_ptr<ModelStore> store_;
  std::atomic<std::shared_ptr<const Catalog>> catalog_;
  std::unique_ptr<ReplicaSyncer> syncer_;  // Null unless read-only.
  std::jthread poll_thread_;
};

}  // namespace som::server
