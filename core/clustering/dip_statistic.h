#pragma once

#include <cstdint>
#include <span>

#include "core/clustering/micro_clusters.h"

namespace som {

// Returns the log-likelihood ratio for a dip in row density between `left` and `right`, against a
// density with no dip. Both are non-empty lists of indices into `micro_clusters`.
double ComputeDipStatistic(const MicroClusters& micro_clusters, std::span<const std::int32_t> left,
                           std::span<const std::int32_t> right);

}  // namespace som
