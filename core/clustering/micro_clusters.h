#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/matrix.h"
#include "core/model/model.h"

namespace som {

// A summary of the training rows as small clusters, in Euclidean space whatever the model's metric.
// A micro-cluster is a cell with hits or, on a large map, several similar ones.
struct MicroClusters {
  // Bounds the cost of the steps that are quadratic in size().
  static constexpr std::size_t kMaxCount = 1024;

  Matrix centers;
  std::vector<double> effective_row_counts;  // Sample sizes for statistical tests.
  std::vector<double> radii;                 // The typical distance of the rows from the center.
  // The micro-cluster index of each cell. A cell with no hits is assigned to the nearest center.
  std::vector<std::int32_t> cell_assignments;

  std::size_t size() const { return centers.row_count(); }
};

// Requires that `model` has hits.
absl::StatusOr<MicroClusters> BuildMicroClusters(const Model& model,
                                                 const std::stop_token& stop = {});

// Returns `micro_clusters` without their indicator dimensions, unless `model` has no others.
MicroClusters RemoveIndicatorDimensions(const Model& model, MicroClusters micro_clusters);

// Returns the weighted mean of each group of `points`. `groups` has a zero-based group index per
// point. A group with zero total weight has a mean of 0.
Matrix ComputeGroupMeans(const Matrix& points, std::span<const double> weights,
                         std::span<const std::int32_t> groups);

// Renumbers `groups` from 0 in order of first appearance. Returns the group count.
std::size_t RenumberGroups(std::span<std::int32_t> groups);

}  // namespace som
