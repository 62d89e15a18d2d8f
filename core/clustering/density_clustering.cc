// Builds a minimum spanning tree over the micro-clusters that follows the densest paths, then
// merges along its edges, shortest first, skipping edges that cross a density dip.

#include "core/clustering/density_clustering.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

#include "core/base/cancellation.h"
#include "core/clustering/dip_statistic.h"
#include "core/search/index.h"
#include "core/util/status.h"

namespace som {
namespace {

// A likelihood ratio of about 30.
constexpr double kMinDipStatistic = 3.5;

struct TreeEdge {
  std::int32_t a = 0;
  std::int32_t b = 0;
  double length = std::numeric_limits<double>::infinity();
  bool crosses_dip = false;  // Between the current groups of `a` and `b`.
};

// Returns the root mean squared distance from each micro-cluster to its nearest `row_count` rows.
std::vector<double> ComputeCoreDistances(const MicroClusters& micro_clusters,
                                         const Matrix& distances, double row_count) {
  // The map is two-dimensional. The part of a radius in other dimensions is uniform across the map,
  // so it is excluded.
  const double in_plane_fraction = std::min(1.0, 2.0 / micro_clusters.centers.width());
  std::vector<std::size_t> order(std::from_range, std::views::iota(0UZ, micro_clusters.size()));
  std::vector<double> core_distances;
  for (std::size_t i = 0; i < micro_clusters.size(); ++i) {
    std::ranges::sort(order, {}, [&](std::size_t j) { return std::pair(distances[i][j], j); });
    double remaining_weight = row_count;
    double sum_of_squares = 0;
    for (const std::size_t j : order) {
      const double weight = std::min(remaining_weight, micro_clusters.effective_row_counts[j]);
      sum_of_squares += weight * (std::pow(distances[i][j], 2) +
                                  in_plane_fraction * std::pow(micro_clusters.radii[j], 2));
      remaining_weight -= weight;
      if (remaining_weight <= 0) break;
    }
    core_distances.push_back(std::sqrt(sum_of_squares / row_count));
  }
  return core_distances;
}

// Prim's algorithm. An edge's length includes the `core_distances` of both endpoints, which
// penalizes sparse regions. Returns the edges in ascending order of length.
std::vector<TreeEdge> BuildSpanningTree(const Matrix& distances,
                                        std::span<const double> core_distances) {
  std::vector<TreeEdge> tree;
  std::vector<TreeEdge> candidates;  // The shortest edge to each vertex `b` outside the tree.
  for (std::int32_t b = 1; std::cmp_less(b, distances.row_count()); ++b)
    candidates.push_back({.b = b});
  for (std::int32_t last_added = 0; !candidates.empty(); last_added = tree.back().b) {
    for (TreeEdge& candidate : candidates) {
      const double length = distances[last_added][candidate.b] + core_distances[last_added] +
                            core_distances[candidate.b];
      if (length < candidate.length) {
        candidate = {.a = last_added, .b = candidate.b, .length = length};
      }
    }
    const auto best = std::ranges::min_element(candidates, {}, &TreeEdge::length);
    tree.push_back(*best);
    candidates.erase(best);
  }
  std::ranges::stable_sort(tree, {}, &TreeEdge::length);
  return tree;
}

class DensityPartition {
 public:
  DensityPartition(const MicroClusters& micro_clusters, const Matrix& distances)
      : micro_clusters_(micro_clusters),
        distances_(distances),
        groups_(micro_clusters.size()),
        row_counts_(micro_clusters.effective_row_counts) {
    std::ranges::iota(groups_, 0);
  }

  const std::vector<std::int32_t>& groups() const { return groups_; }
  double GetGroupRowCount(std::int32_t micro_cluster) const {
    return row_counts_[groups_[micro_cluster]];
  }

  void MergeGroups(const TreeEdge& edge) {
    const std::int32_t target = groups_[edge.a];
    const std::int32_t source = groups_[edge.b];
    row_counts_[target] += row_counts_[source];
    std::ranges::replace(groups_, source, target);
  }

  bool IsIncidentToGroup(const TreeEdge& edge, std::int32_t micro_cluster) const {
    return groups_[edge.a] == groups_[micro_cluster] || groups_[edge.b] == groups_[micro_cluster];
  }

  // Compares only the members near `edge`, so that non-convex groups are supported.
  bool CrossesDip(const TreeEdge& edge) const {
    return std::ranges::any_of(std::array{0.15, 0.3, 0.6}, [&](double fraction) {
      return ComputeDipStatistic(micro_clusters_, GetMembersNearEdge(edge, edge.a, fraction),
                                 GetMembersNearEdge(edge, edge.b, fraction)) >= kMinDipStatistic;
    });
  }

 private:
  // Returns the members of `endpoint`'s group nearest to `edge` that cover `fraction` of its rows,
  // and at least 3 if the group has that many.
  std::vector<std::int32_t> GetMembersNearEdge(const TreeEdge& edge, std::int32_t endpoint,
                                               double fraction) const {
    std::vector<std::int32_t> members;
    for (const auto [micro_cluster, group] : std::views::enumerate(groups_)) {
      if (group == groups_[endpoint]) members.push_back(micro_cluster);
    }
    std::ranges::stable_sort(members, {}, [&](std::int32_t micro_cluster) {
      return distances_[edge.a][micro_cluster] + distances_[edge.b][micro_cluster];
    });
    std::size_t member_count = 0;
    for (double remaining_weight = fraction * GetGroupRowCount(endpoint);
         member_count < members.size() && (remaining_weight > 0 || member_count < 3);) {
      remaining_weight -= micro_clusters_.effective_row_counts[members[member_count++]];
    }
    members.resize(member_count);
    return members;
  }

  const MicroClusters& micro_clusters_;
  const Matrix& distances_;
  std::vector<std::int32_t> groups_;  // Per micro-cluster.
  std::vector<double> row_counts_;    // Per group.
};

}  // namespace

absl::StatusOr<std::vector<std::int32_t>> ClusterByDensity(const MicroClusters& micro_clusters,
                                                           const std::stop_token& stop) {
  const double sqrt_row_count =
      std::sqrt(std::ranges::fold_left(micro_clusters.effective_row_counts, 0.0, std::plus()));
  const double min_group_row_count = std::max(5.0, 0.3 * sqrt_row_count);
  const Matrix distances =
      ComputePairwiseDistances(micro_clusters.centers, micro_clusters.centers, Metric::kEuclidean);
  DensityPartition partition(micro_clusters, distances);

  // Merge small groups before any test; unassigned micro-clusters would otherwise appear as a dip.
  std::vector<TreeEdge> pending_edges;
  for (const TreeEdge& edge : BuildSpanningTree(
           distances, ComputeCoreDistances(micro_clusters, distances, sqrt_row_count / 2))) {
    if (std::min(partition.GetGroupRowCount(edge.a), partition.GetGroupRowCount(edge.b)) <
        min_group_row_count) {
      partition.MergeGroups(edge);
    } else {
      pending_edges.push_back(edge);
    }
  }

  for (auto edge = pending_edges.begin(); edge != pending_edges.end();
       edge = std::ranges::find(pending_edges, false, &TreeEdge::crosses_dip)) {
    SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
    edge->crosses_dip = partition.CrossesDip(*edge);
    if (edge->crosses_dip) continue;
    partition.MergeGroups(*edge);
    for (TreeEdge& other : pending_edges) {
      other.crosses_dip &= !partition.IsIncidentToGroup(other, edge->a);
    }
    pending_edges.erase(edge);
  }

  std::vector<std::int32_t> assignments = partition.groups();
  RenumberGroups(assignments);
  return assignments;
}

}  // namespace som
