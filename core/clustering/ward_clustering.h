#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "core/clustering/micro_clusters.h"

namespace som {

// Partitions `micro_clusters` into exactly `group_count` compact groups and returns the zero-based
// group index of each. The groups either merge or split `density_groups`, never both. `group_count`
// must be in [1, micro_clusters.size()].
absl::StatusOr<std::vector<std::int32_t>> ClusterByWard(
    const MicroClusters& micro_clusters, std::span<const std::int32_t> density_groups,
    std::size_t group_count, const std::stop_token& stop);

}  // namespace som
