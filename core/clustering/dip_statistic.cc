// Projects both sets onto a line, modeling each micro-cluster as a Gaussian. A dip is an interval
// of that line with significantly lower density than some interval on each side of it.

#include "core/clustering/dip_statistic.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <ranges>
#include <vector>

namespace som {
namespace {

constexpr int kBinCount = 32;
// A dip whose density exceeds this fraction of the peak density is ignored, whatever the row count.
constexpr double kMaxDipToPeakRatio = 0.8;

using Eigen::ArrayXd;
using Eigen::VectorXd;

struct MicroClusterSet {
  MicroClusterSet(const MicroClusters& micro_clusters, std::span<const std::int32_t> members)
      : offsets(micro_clusters.centers.width(), members.size()),
        row_counts(members.size()),
        radii(members.size()) {
    for (const auto [i, micro_cluster] : std::views::enumerate(members)) {
      std::ranges::copy(micro_clusters.centers[micro_cluster], offsets.col(i).data());
      row_counts[i] = micro_clusters.effective_row_counts[micro_cluster];
      radii[i] = micro_clusters.radii[micro_cluster];
    }
    mean = offsets * row_counts.matrix() / row_counts.sum();
    offsets.colwise() -= mean;
  }

  ArrayXd ProjectOffsets(const VectorXd& direction) const {
    return offsets.transpose() * direction;
  }

  // Returns the scatter matrix of the set's rows multiplied by `v`.
  VectorXd ApplyScatter(const VectorXd& v) const {
    return offsets * (row_counts * ProjectOffsets(v)).matrix() +
           (row_counts * radii.square()).sum() / v.size() * v;
  }

  Eigen::MatrixXd offsets;  // From `mean`; one column per micro-cluster.
  ArrayXd row_counts;
  ArrayXd radii;
  VectorXd mean;
};

// Fisher's discriminant, restricted to the plane of `mean_difference` and its product with the
// scatter matrix. It separates elongated, oblique clusters, but has too few degrees of freedom to
// overfit noise.
VectorXd ComputeDiscriminant(const MicroClusterSet& left, const MicroClusterSet& right,
                             const VectorXd& mean_difference) {
  const auto apply_scatter = [&](const VectorXd& v) -> VectorXd {
    return left.ApplyScatter(v) + right.ApplyScatter(v);
  };
  const VectorXd parallel = mean_difference.normalized();
  VectorXd orthogonal = apply_scatter(parallel);
  orthogonal -= orthogonal.dot(parallel) * parallel;
  orthogonal.normalize();
  const VectorXd scattered = apply_scatter(orthogonal);
  const double variance = orthogonal.dot(scattered);
  return variance > 0 ? (parallel - parallel.dot(scattered) / variance * orthogonal).normalized()
                      : parallel;
}

// A micro-cluster projected onto the line.
struct GaussianComponent {
  double position;
  double weight;
  double stddev;
};

// `center` is the projected mean of `cluster_set`. `outward_sign` is -1 for the left set and 1 for
// the right. Returns the components sorted by position.
std::vector<GaussianComponent> ProjectComponents(const MicroClusterSet& cluster_set,
                                                 const VectorXd& direction, double center,
                                                 double outward_sign, double mean_distance,
                                                 double pooled_stddev) {
  const double feature_count = direction.size();
  const ArrayXd projections = cluster_set.ProjectOffsets(direction);
  // Each micro-cluster biases its set's mean, and thus `direction`, toward itself. With many
  // features that bias alone would separate any two sets, so subtract it.
  const ArrayXd orthogonal_scatter =
      cluster_set.row_counts *
          (cluster_set.offsets.colwise().squaredNorm().transpose().array() - projections.square()) +
      cluster_set.radii.square() * (1 - 1 / feature_count);
  const ArrayXd positions =
      center + projections -
      outward_sign * orthogonal_scatter / (cluster_set.row_counts.sum() * mean_distance);
  // The first lower bound is the micro-cluster's standard deviation if it is isotropic, widened for
  // low feature counts, where the lattice would cause periodic artifacts. The second does the same
  // for data of low intrinsic dimension.
  const ArrayXd stddevs = (cluster_set.radii * (0.6 + 2 / feature_count) / std::sqrt(feature_count))
                              .max((2 * cluster_set.radii).min(pooled_stddev / 2));
  std::vector<GaussianComponent> components;
  for (const auto [position, weight, stddev] :
       std::views::zip(positions, cluster_set.row_counts, stddevs)) {
    components.push_back(
        {.position = position, .weight = weight, .stddev = std::max(stddev, mean_distance * 1e-6)});
  }
  std::ranges::sort(components, {}, &GaussianComponent::position);
  return components;
}

double ComputeComponentQuantile(std::span<const GaussianComponent> sorted, double fraction) {
  double remaining_weight =
      fraction * std::ranges::fold_left(sorted | std::views::transform(&GaussianComponent::weight),
                                        0.0, std::plus());
  for (const GaussianComponent& component : sorted) {
    remaining_weight -= component.weight;
    if (remaining_weight <= 0) return component.position;
  }
  return sorted.back().position;
}

// The total weight below each bin edge.
using CumulativeWeights = std::array<double, kBinCount + 1>;

void AccumulateWeights(std::span<const GaussianComponent> components, double low, double high,
                       CumulativeWeights& cumulative) {
  for (int edge = 0; edge <= kBinCount; ++edge) {
    const double edge_position = std::lerp(low, high, static_cast<double>(edge) / kBinCount);
    for (const auto& [position, weight, stddev] : components) {
      cumulative[edge] +=
          weight * std::erfc((position - edge_position) / (stddev * std::numbers::sqrt2)) / 2;
    }
  }
}

// Returns the largest log-likelihood ratio for an interval within [`first_bin`, `end_bin`) being
// denser than a dip of `dip_weight` over `dip_bin_count` bins.
double ComputePeakStatistic(const CumulativeWeights& cumulative, int first_bin, int end_bin,
                            double dip_weight, int dip_bin_count) {
  const auto compute_log_ratio = [](double observed, double expected) {
    return observed > 0 ? observed * std::log(observed / expected) : 0;
  };
  double max_statistic = 0;
  for (int bin_count = 1; bin_count <= end_bin - first_bin; bin_count *= 2) {
    double peak_weight = 0;
    for (int i = first_bin; i + bin_count <= end_bin; ++i) {
      peak_weight = std::max(peak_weight, cumulative[i + bin_count] - cumulative[i]);
    }
    const double effective_dip_bin_count = kMaxDipToPeakRatio * dip_bin_count;
    const double expected = (dip_weight + peak_weight) * effective_dip_bin_count /
                            (effective_dip_bin_count + bin_count);
    if (dip_weight >= expected) continue;
    max_statistic = std::max(
        max_statistic, compute_log_ratio(dip_weight, expected) +
                           compute_log_ratio(peak_weight, dip_weight + peak_weight - expected));
  }
  return max_statistic;
}

double ComputeMaxDipStatistic(const CumulativeWeights& cumulative) {
  double max_statistic = 0;
  for (const int bin_count : {2, 4, 8, 16, 24}) {
    for (int i = 1; i + bin_count < kBinCount; ++i) {
      const double dip_weight = std::max(0.0, cumulative[i + bin_count] - cumulative[i]);
      max_statistic = std::max(
          max_statistic, std::min(ComputePeakStatistic(cumulative, 0, i, dip_weight, bin_count),
                                  ComputePeakStatistic(cumulative, i + bin_count, kBinCount,
                                                       dip_weight, bin_count)));
    }
  }
  return max_statistic;
}

double ComputeDipStatisticAlong(const MicroClusterSet& left, const MicroClusterSet& right,
                                const VectorXd& mean_difference, const VectorXd& direction) {
  const double sum_of_squares = (left.row_counts * left.ProjectOffsets(direction).square()).sum() +
                                (right.row_counts * right.ProjectOffsets(direction).square()).sum();
  const double pooled_stddev =
      std::sqrt(sum_of_squares / (left.row_counts.sum() + right.row_counts.sum()));
  const auto left_components =
      ProjectComponents(left, direction, 0, -1, mean_difference.norm(), pooled_stddev);
  const auto right_components = ProjectComponents(right, direction, mean_difference.dot(direction),
                                                  1, mean_difference.norm(), pooled_stddev);

  // The range covers both peaks but excludes outliers.
  const double low = ComputeComponentQuantile(left_components, 0.15);
  const double high = ComputeComponentQuantile(right_components, 0.85);
  if (high <= low) return 0;
  const double margin = (high - low) / 20;
  CumulativeWeights cumulative{};
  AccumulateWeights(left_components, low - margin, high + margin, cumulative);
  AccumulateWeights(right_components, low - margin, high + margin, cumulative);
  return ComputeMaxDipStatistic(cumulative);
}

}  // namespace

double ComputeDipStatistic(const MicroClusters& micro_clusters, std::span<const std::int32_t> left,
                           std::span<const std::int32_t> right) {
  const MicroClusterSet left_set(micro_clusters, left);
  const MicroClusterSet right_set(micro_clusters, right);
  const VectorXd mean_difference = right_set.mean - left_set.mean;
  if (mean_difference.squaredNorm() == 0) return 0;
  const double centroid_statistic =
      ComputeDipStatisticAlong(left_set, right_set, mean_difference, mean_difference.normalized());
  // Too few micro-clusters to estimate a scatter matrix.
  if (left.size() + right.size() < 8) return centroid_statistic;
  return std::max(
      centroid_statistic,
      ComputeDipStatisticAlong(left_set, right_set, mean_difference,
                               ComputeDiscriminant(left_set, right_set, mean_difference)));
}

}  // namespace som
