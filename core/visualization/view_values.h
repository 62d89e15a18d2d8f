#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/model.h"

namespace som {

// The quantity to visualize. See proto/som/v1/views.proto.
enum class View : std::uint8_t {
  kUMatrix,
  kHits,
  kPlane,
  kErrors,
  kLabels,
  kClusters,
  kTrainingCurve,
  kLiveHits
};

struct ViewRequest {
  View view = View::kUMatrix;
  std::string feature;              // For kPlane.
  std::uint32_t cluster_count = 0;  // For kClusters; see FindClusters.
  std::vector<double> live_hits;    // For kLiveHits: one per cell.
};

inline constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

// Returns one value per cell (kNoValue if undefined), or one per epoch for kTrainingCurve. Fails if
// the model has no data for the view, such as labels.
absl::StatusOr<std::vector<double>> ComputeViewValues(const Model& model,
                                                      const ViewRequest& request,
                                                      const std::stop_token& stop = {});

// Returns the index of the feature that `name` matches, or INVALID_ARGUMENT.
absl::StatusOr<std::size_t> FindFeatureIndex(const Model& model, const std::string& name);

// Returns the value of the feature at index `feature` in each cell, in original units. The value of
// a categorical feature is the index of the cell's most frequent category, or the vocabulary's size
// for kOtherCategory.
std::vector<double> ComputeComponentPlane(const Model& model, std::size_t feature);

}  // namespace som
