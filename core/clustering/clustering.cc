#include "core/clustering/clustering.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <span>

#include "core/clustering/density_clustering.h"
#include "core/clustering/micro_clusters.h"
#include "core/clustering/ward_clustering.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr std::size_t kSummaryFeatureCount = 5;

// Renumbers `groups` in descending order of total hits.
void OrderByHits(std::span<const double> hits, std::span<std::int32_t> groups) {
  std::vector<double> group_hits(RenumberGroups(groups));
  for (const auto [group, cell_hits] : std::views::zip(groups, hits)) {
    group_hits[group] += cell_hits;
  }
  std::vector<std::size_t> order(std::from_range, std::views::iota(0UZ, group_hits.size()));
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t g) { return group_hits[g]; });
  std::vector<std::int32_t> ranks(order.size());
  for (const auto [rank, group] : std::views::enumerate(order)) ranks[group] = rank;
  for (std::int32_t& group : groups) group = ranks[group];
}

void AssignClusterLabels(const Model& model, Clustering& clustering) {
  std::vector<std::map<std::int32_t, double>> votes(clustering.clusters.size());
  for (const auto [cell, label] : std::views::enumerate(model.labels.majority_labels)) {
    if (label == kNoLabel) continue;
    votes[clustering.cell_clusters[cell]][label] +=
        model.hits[cell] * model.labels.majority_fractions[cell];
  }
  for (const auto [cluster, label_weights] : std::views::zip(clustering.clusters, votes)) {
    if (label_weights.empty()) continue;
    const auto winner =
        std::ranges::max_element(label_weights, {}, [](auto entry) { return entry.second; });
    cluster.label = model.labels.names[winner->first];
  }
}

Clustering SummarizeClusters(const Model& model, std::span<const std::int32_t> groups) {
  const Matrix means = ComputeGroupMeans(model.cells, model.hits, groups);
  const Matrix global_mean =
      ComputeGroupMeans(model.cells, model.hits, std::vector<std::int32_t>(groups.size()));
  Clustering clustering{.cell_clusters = {groups.begin(), groups.end()}};
  for (std::size_t i = 0; i < means.row_count(); ++i) {
    clustering.clusters.push_back({.features = ComputeTopContributions(
                                       model, means[i], global_mean[0], kSummaryFeatureCount)});
  }
  for (const auto [group, hits] : std::views::zip(groups, model.hits)) {
    clustering.clusters[group].cell_count += 1;
    clustering.clusters[group].hits += hits;
  }
  AssignClusterLabels(model, clustering);
  return clustering;
}

}  // namespace

absl::StatusOr<Clustering> FindClusters(const Model& model, std::uint32_t cluster_count,
                                        const std::stop_token& stop) {
  if (cluster_count > kMaxClusters) {
    return InvalidArgumentErrorf("cluster count must be <= {}, got {}", kMaxClusters,
                                 cluster_count);
  }
  SOM_RETURN_IF_ERROR(CheckHasHits(model));
  SOM_ASSIGN_OR_RETURN(const MicroClusters micro_clusters, BuildMicroClusters(model, stop));
  if (cluster_count > micro_clusters.size()) {
    return InvalidArgumentErrorf(
        "cluster count must be <= {} (the number of cells with hits), got {}",
        micro_clusters.size(), cluster_count);
  }

  // The density has a local minimum between any two categories, so indicators would split every
  // cluster by every categorical feature.
  SOM_ASSIGN_OR_RETURN(std::vector<std::int32_t> groups,
                       ClusterByDensity(RemoveIndicatorDimensions(model, micro_clusters), stop));
  const std::uint32_t detected_count = std::ranges::max(groups) + 1;
  const std::uint32_t target_count =
      cluster_count == 0 ? std::min(detected_count, kMaxClusters) : cluster_count;
  if (target_count != detected_count) {
    SOM_ASSIGN_OR_RETURN(groups, ClusterByWard(micro_clusters, groups, target_count, stop));
  }

  std::vector<std::int32_t> cell_groups = micro_clusters.cell_assignments;
  for (std::int32_t& group : cell_groups) group = groups[group];
  OrderByHits(model.hits, cell_groups);
  return SummarizeClusters(model, cell_groups);
}

}  // namespace som
