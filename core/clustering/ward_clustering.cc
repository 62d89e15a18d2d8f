#include "core/clustering/ward_clustering.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/base/cancellation.h"
#include "core/search/index.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr int kMaxRefinementIterations = 20;

// Ward's method: repeatedly merges the two groups whose union adds the least squared error. All
// merges within a density group precede any merge across density groups. A group is identified by
// the index of one of its micro-clusters.
class WardClusterer {
 public:
  WardClusterer(const MicroClusters& micro_clusters, std::span<const std::int32_t> density_groups)
      : density_groups_(density_groups),
        row_counts_(micro_clusters.effective_row_counts),
        groups_(std::from_range,
                std::views::iota(0, static_cast<std::int32_t>(micro_clusters.size()))),
        active_groups_(groups_),
        nearest_groups_(groups_),
        costs_(micro_clusters.size(), std::vector<double>(micro_clusters.size())) {
    const Matrix distances = ComputePairwiseDistances(micro_clusters.centers,
                                                      micro_clusters.centers, Metric::kEuclidean);
    for (const std::int32_t a : active_groups_) {
      for (const std::int32_t b : active_groups_) {
        costs_[a][b] = std::pow(distances[a][b], 2) * row_counts_[a] * row_counts_[b] /
                       (row_counts_[a] + row_counts_[b]);
      }
      UpdateNearestGroup(a);
    }
  }

  std::vector<std::int32_t> MergeToCount(std::size_t group_count) && {
    while (active_groups_.size() > group_count) {
      const std::int32_t a = std::ranges::min(
          active_groups_, {}, [&](std::int32_t c) { return GetMergeKey(c, nearest_groups_[c]); });
      MergeGroups(a, nearest_groups_[a]);
    }
    RenumberGroups(groups_);
    return std::move(groups_);
  }

 private:
  std::pair<int, double> GetMergeKey(std::int32_t a, std::int32_t b) const {
    return {a == b ? 2 : static_cast<int>(density_groups_[a] != density_groups_[b]), costs_[a][b]};
  }

  void UpdateNearestGroup(std::int32_t a) {
    nearest_groups_[a] =
        std::ranges::min(active_groups_, {}, [&](std::int32_t b) { return GetMergeKey(a, b); });
  }

  void MergeGroups(std::int32_t a, std::int32_t b) {
    std::erase(active_groups_, b);
    std::ranges::replace(groups_, b, a);
    for (const std::int32_t c : active_groups_) {
      if (c == a) continue;
      // The Lance-Williams update.
      costs_[a][c] = costs_[c][a] =
          ((row_counts_[a] + row_counts_[c]) * costs_[a][c] +
           (row_counts_[b] + row_counts_[c]) * costs_[b][c] - row_counts_[c] * costs_[a][b]) /
          (row_counts_[a] + row_counts_[b] + row_counts_[c]);
    }
    row_counts_[a] += row_counts_[b];
    for (const std::int32_t c : active_groups_) {
      if (nearest_groups_[c] == a || nearest_groups_[c] == b) UpdateNearestGroup(c);
    }
  }

  std::span<const std::int32_t> density_groups_;
  std::vector<double> row_counts_;
  std::vector<std::int32_t> groups_;  // Per micro-cluster.
  std::vector<std::int32_t> active_groups_;
  std::vector<std::int32_t> nearest_groups_;  // Per group: its best merge candidate.
  std::vector<std::vector<double>> costs_;
};

// Runs one k-means iteration within each density group. Returns whether `groups` changed.
bool RefineGroups(const MicroClusters& micro_clusters, std::span<const std::int32_t> density_groups,
                  std::span<std::int32_t> groups) {
  const Matrix means =
      ComputeGroupMeans(micro_clusters.centers, micro_clusters.effective_row_counts, groups);
  const Matrix distances =
      ComputePairwiseDistances(micro_clusters.centers, means, Metric::kEuclidean);
  std::vector<std::int32_t> parents(means.row_count());
  std::vector<int> group_sizes(means.row_count());
  for (const auto [group, parent] : std::views::zip(groups, density_groups)) {
    parents[group] = parent;
    ++group_sizes[group];
  }
  bool has_changed = false;
  for (const auto [micro_cluster, group] : std::views::enumerate(groups)) {
    for (const auto [other, parent] : std::views::enumerate(parents)) {
      if (parent != density_groups[micro_cluster] || group_sizes[group] == 1) continue;
      if (distances[micro_cluster][other] >= distances[micro_cluster][group]) continue;
      --group_sizes[group];
      ++group_sizes[other];
      group = other;
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace

absl::StatusOr<std::vector<std::int32_t>> ClusterByWard(
    const MicroClusters& micro_clusters, std::span<const std::int32_t> density_groups,
    std::size_t group_count, const std::stop_token& stop) {
  std::vector<std::int32_t> groups =
      WardClusterer(micro_clusters, density_groups).MergeToCount(group_count);
  if (std::cmp_less_equal(group_count, std::ranges::max(density_groups) + 1)) return groups;
  for (int iteration = 0; iteration < kMaxRefinementIterations; ++iteration) {
    SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
    if (!RefineGroups(micro_clusters, density_groups, groups)) break;
  }
  return groups;
}

}  // namespace som
