#pragma once

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/inference/feature_contributions.h"
#include "core/model/model.h"

namespace som {

inline constexpr std::uint32_t kMaxClusters = 256;

struct Cluster {
  std::uint32_t cell_count = 0;
  double hits = 0;
  // The cluster mean compared with the global mean, largest contribution first.
  std::vector<FeatureContribution> features;
  std::string label;  // The most frequent label, or empty.
};

struct Clustering {
  std::vector<Cluster> clusters;             // In descending order of hits.
  std::vector<std::uint32_t> cell_clusters;  // Per cell: an index into `clusters`.
};

// Partitions the cells into `cluster_count` clusters; 0 selects the count automatically.
// Deterministic, so callers may cache the result. Returns CANCELLED soon after `stop` is requested.
absl::StatusOr<Clustering> FindClusters(const Model& model, std::uint32_t cluster_count = 0,
                                        const std::stop_token& stop = {});

}  // namespace som
