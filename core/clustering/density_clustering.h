#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "core/clustering/micro_clusters.h"

namespace som {

// Returns the zero-based group index of each micro-cluster. Groups may have any size and shape, and
// are separated only by statistically significant dips in row density.
absl::StatusOr<std::vector<std::int32_t>> ClusterByDensity(const MicroClusters& micro_clusters,
                                                           const std::stop_token& stop);

}  // namespace som
