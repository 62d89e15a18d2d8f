#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/clustering/clustering.h"
#include "core/inference/predictor.h"
#include "core/model/model.h"
#include "core/monitoring/drift_window.h"
#include "server/registry/model_runtime_state.h"
#include "server/storage/version_metadata.h"
#include "server/util/memory_budget.h"

namespace som::server {

// Returns the size of the codebook and of the local scorer's variances, which dominate a model.
inline std::size_t GetCellDataBytes(const Model& model) {
  return (model.scoring.local ? 2 : 1) * model.cells.values().size_bytes();
}

// One version of a named model, ready for inference. Immutable and thread-safe.
class ModelVersion {
 public:
  // `model` must be valid. `reservation` accounts for its memory.
  ModelVersion(std::string name, Model model, MemoryReservation reservation);

  const std::string& name() const { return name_; }
  const VersionMetadata& metadata() const { return metadata_; }
  std::uint64_t number() const { return metadata_.number; }
  const Predictor& predictor() const { return predictor_; }
  const Model& model() const { return predictor_.model(); }

  // At least twice the size of the model file.
  std::size_t reserved_bytes() const { return reservation_.bytes(); }

  // Clusters the codebook and caches the most recent results. Concurrent callers block on the
  // computation, so background threads must not call this overload.
  absl::StatusOr<std::shared_ptr<const Clustering>> GetClustering(
      std::uint32_t cluster_count = 0) const;
  // On a cache miss, calls `compute_clustering` without blocking other callers.
  absl::StatusOr<std::shared_ptr<const Clustering>> GetClustering(
      std::uint32_t cluster_count,
      absl::FunctionRef<absl::StatusOr<Clustering>()> compute_clustering) const;

  // Must be called before the version is shared between threads.
  void set_metadata(VersionMetadata metadata) { metadata_ = std::move(metadata); }

 private:
  struct CachedClustering;

  std::shared_ptr<CachedClustering> GetCacheEntry(std::uint32_t cluster_count) const;

  MemoryReservation reservation_;
  std::string name_;
  VersionMetadata metadata_;
  Predictor predictor_;
  mutable std::mutex clusterings_mutex_;
  mutable std::vector<std::shared_ptr<CachedClustering>> clusterings_;  // Oldest first.
};

// Keeps a version alive for the duration of a request, even if it is replaced or deleted.
struct ModelHandle {
  std::shared_ptr<const ModelVersion> version;
  bool is_served = false;  // As of the creation of the handle.
  std::shared_ptr<ModelRuntimeState> runtime_state;

  const ModelVersion* operator->() const { return version.get(); }
  // Null unless `is_served`, because the window fits only the served map.
  const DriftWindow* drift_window() const {
    return is_served ? &runtime_state->drift_window() : nullptr;
  }
};

}  // namespace som::server
