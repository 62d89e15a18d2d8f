#include "server/registry/model_version.h"

#include <algorithm>
#include <cstddef>

#include "core/util/status.h"

namespace som::server {
namespace {

constexpr std::size_t kMaxCachedClusterings = 8;

}  // namespace

struct ModelVersion::CachedClustering {
  std::uint32_t cluster_count = 0;
  std::mutex mutex;  // Held during computation to avoid duplicate work.
  std::shared_ptr<const Clustering> clustering;
};

ModelVersion::ModelVersion(std::string name, Model model, MemoryReservation reservation)
    : reservation_(std::move(reservation)), name_(std::move(name)), predictor_(std::move(model)) {}

absl::StatusOr<std::shared_ptr<const Clustering>> ModelVersion::GetClustering(
    std::uint32_t cluster_count) const {
  const std::shared_ptr<CachedClustering> cached = GetCacheEntry(cluster_count);
  const std::scoped_lock lock(cached->mutex);
  if (!cached->clustering) {
    SOM_ASSIGN_OR_RETURN(Clustering clustering, FindClusters(model(), cluster_count));
    cached->clustering = std::make_shared<const Clustering>(std::move(clustering));
  }
  return cached->clustering;
}

absl::StatusOr<std::shared_ptr<const Clustering>> ModelVersion::GetClustering(
    std::uint32_t cluster_count,
    absl::FunctionRef<absl::StatusOr<Clustering>()> compute_clustering) const {
  const std::shared_ptr<CachedClustering> cached = GetCacheEntry(cluster_count);
  std::unique_lock lock(cached->mutex);
  if (cached->clustering) return cached->clustering;
  lock.unlock();
  SOM_ASSIGN_OR_RETURN(Clustering clustering, compute_clustering());
  lock.lock();
  if (!cached->clustering) {
    cached->clustering = std::make_shared<const Clustering>(std::move(clustering));
  }
  return cached->clustering;
}

std::shared_ptr<ModelVersion::CachedClustering> ModelVersion::GetCacheEntry(
    std::uint32_t cluster_count) const {
  const std::scoped_lock lock(clusterings_mutex_);
  const auto it = std::ranges::find(clusterings_, cluster_count, &CachedClustering::cluster_count);
  if (it != clusterings_.end()) return *it;
  if (clusterings_.size() == kMaxCachedClusterings) clusterings_.erase(clusterings_.begin());
  return clusterings_.emplace_back(std::make_shared<CachedClustering>(cluster_count));
}

}  // namespace som::server
