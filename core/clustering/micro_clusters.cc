#include "core/clustering/micro_clusters.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <random>
#include <ranges>
#include <utility>

#include "core/base/cancellation.h"
#include "core/base/row_sampling.h"
#include "core/search/index.h"
#include "core/util/status.h"

namespace som {
namespace {

// A micro-cluster discards the positions of its rows, so it counts as at most about this many
// independent samples.
constexpr double kMaxRowsPerMicroCluster = 6;
constexpr int kKMeansIterationCount = 3;

// Converts the cell's error to a Euclidean distance, assuming that it is isotropic.
double ComputeCellRadius(const Model& model, std::size_t cell) {
  const double error = model.cell_errors[cell];
  switch (model.metric) {
    case Metric::kEuclidean:
      return error;
    case Metric::kCosine:
      return std::sqrt(2 * error);
    case Metric::kManhattan:
      return error * std::sqrt(std::numbers::pi / 2 / model.schema.features.size());
  }
  std::unreachable();
}

// Returns the total variance of the indicators among rows whose mean is `center`. An indicator is
// either 0 or its factor, except in the normalized rows of the cosine metric, where this returns 0.
double EstimateIndicatorVariance(const Model& model, std::span<const float> center) {
  if (model.metric == Metric::kCosine) return 0;
  double variance = 0;
  for (std::size_t i = 0; i < center.size(); ++i) {
    if (!model.schema.is_indicator(i)) continue;
    const double mean = center[i];
    variance += std::max(0.0, mean * (model.scaler.factors[i] - mean));
  }
  return variance;
}

absl::StatusOr<std::vector<std::int32_t>> FindNearestCenters(const Matrix& centers,
                                                             const Matrix& points,
                                                             const std::stop_token& stop) {
  SearchResult nearest =
      Index(centers, 1, Metric::kEuclidean, 0).Search(points, {.stop_token = stop});
  SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
  return std::move(nearest.cells);
}

// Reduces `cells` to at most MicroClusters::kMaxCount micro-clusters.
absl::StatusOr<MicroClusters> ReduceByKMeans(const MicroClusters& cells,
                                             const std::stop_token& stop) {
  std::vector<std::size_t> seed_indices(MicroClusters::kMaxCount);
  std::ranges::sample(std::views::iota(0UZ, cells.size()), seed_indices.begin(),
                      MicroClusters::kMaxCount, std::mt19937_64());
  MicroClusters reduced{.centers = GatherRows(cells.centers, seed_indices)};
  std::vector<std::int32_t>& assignments = reduced.cell_assignments;
  for (int iteration = 0; iteration < kKMeansIterationCount; ++iteration) {
    SOM_ASSIGN_OR_RETURN(assignments, FindNearestCenters(reduced.centers, cells.centers, stop));
    RenumberGroups(assignments);
    reduced.centers = ComputeGroupMeans(cells.centers, cells.effective_row_counts, assignments);
  }
  reduced.effective_row_counts.resize(reduced.size());
  reduced.radii.resize(reduced.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const double offset =
        ComputeDistance(Metric::kEuclidean, cells.centers[i], reduced.centers[assignments[i]]);
    reduced.effective_row_counts[assignments[i]] += cells.effective_row_counts[i];
    reduced.radii[assignments[i]] +=
        cells.effective_row_counts[i] * std::hypot(cells.radii[i], offset);
  }
  for (std::size_t i = 0; i < reduced.size(); ++i)
    reduced.radii[i] /= reduced.effective_row_counts[i];
  return reduced;
}

}  // namespace

absl::StatusOr<MicroClusters> BuildMicroClusters(const Model& model, const std::stop_token& stop) {
  const auto hit_cells = std::views::iota(0UZ, model.hits.size()) |
                         std::views::filter([&](std::size_t c) { return model.hits[c] > 0; }) |
                         std::ranges::to<std::vector>();
  // Hits are weights in arbitrary units, so the row count comes from the calibration.
  const double total_hits = std::ranges::fold_left(model.hits, 0.0, std::plus());
  const double effective_row_count = std::min<double>(
      std::max<double>(model.scoring.effective_row_count(), hit_cells.size()),
      kMaxRowsPerMicroCluster * std::min(model.hits.size(), MicroClusters::kMaxCount));
  MicroClusters micro_clusters{.centers = GatherRows(model.cells, hit_cells)};
  for (const std::size_t cell : hit_cells) {
    // The lower bound prevents division by zero for a negligible weight.
    micro_clusters.effective_row_counts.push_back(
        std::max(model.hits[cell] / total_hits * effective_row_count, 1e-30));
    micro_clusters.radii.push_back(ComputeCellRadius(model, cell));
    micro_clusters.cell_assignments.push_back(micro_clusters.cell_assignments.size());
  }
  if (micro_clusters.size() > MicroClusters::kMaxCount) {
    SOM_ASSIGN_OR_RETURN(micro_clusters, ReduceByKMeans(micro_clusters, stop));
  }

  SOM_ASSIGN_OR_RETURN(auto nearest, FindNearestCenters(micro_clusters.centers, model.cells, stop));
  const auto hit_cell_assignments =
      std::exchange(micro_clusters.cell_assignments, std::move(nearest));
  for (const auto [cell, micro_cluster] : std::views::zip(hit_cells, hit_cell_assignments)) {
    micro_clusters.cell_assignments[cell] = micro_cluster;
  }
  return micro_clusters;
}

MicroClusters RemoveIndicatorDimensions(const Model& model, MicroClusters micro_clusters) {
  std::vector<std::size_t> dimensions(std::from_range, std::views::iota(0UZ, model.cells.width()));
  std::erase_if(dimensions, [&](std::size_t i) { return model.schema.is_indicator(i); });
  if (dimensions.empty()) return micro_clusters;
  Matrix centers(micro_clusters.size(), dimensions.size());
  for (const auto [i, radius] : std::views::enumerate(micro_clusters.radii)) {
    const std::span<const float> center = micro_clusters.centers[i];
    std::ranges::transform(dimensions, centers[i].begin(),
                           [&](std::size_t dimension) { return center[dimension]; });
    // A cell also averages its neighbours' rows, so the variance is an overestimate, and may at
    // most halve the radius.
    radius = std::sqrt(
        std::max(radius * radius - EstimateIndicatorVariance(model, center), radius * radius / 4));
  }
  micro_clusters.centers = std::move(centers);
  return micro_clusters;
}

Matrix ComputeGroupMeans(const Matrix& points, std::span<const double> weights,
                         std::span<const std::int32_t> groups) {
  std::vector<double> group_weights(std::ranges::max(groups) + 1);
  for (const auto [group, weight] : std::views::zip(groups, weights)) {
    group_weights[group] += weight;
  }

  const std::size_t width = points.width();
  std::vector<double> sums(group_weights.size() * width);
  for (std::size_t i = 0; i < points.row_count(); ++i) {
    if (weights[i] == 0) continue;
    const double weight_fraction = weights[i] / group_weights[groups[i]];
    for (std::size_t f = 0; f < width; ++f) {
      sums[groups[i] * width + f] += weight_fraction * points[i][f];
    }
  }
  Matrix means(group_weights.size(), width);
  std::ranges::copy(sums, means.values().begin());
  return means;
}

std::size_t RenumberGroups(std::span<std::int32_t> groups) {
  std::map<std::int32_t, std::int32_t> new_indices;
  for (std::int32_t& group : groups) {
    group = new_indices.try_emplace(group, new_indices.size()).first->second;
  }
  return new_indices.size();
}

}  // namespace som
