#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"

namespace som {

// One feature's contribution to the distance between an observed and an expected vector.
struct FeatureContribution {
  std::size_t feature = 0;                       // Index in the model's schema.
  double observed = 0;                           // In original units.
  double expected = 0;                           // In original units.
  std::optional<std::string> observed_category;  // Set for a categorical feature,
  std::optional<std::string> expected_category;  // whose numbers are NaN.
  double fraction = 0;                           // Of the total difference, in the model's metric.
};

// Returns up to `max_count` features in which two scaled vectors differ most, by descending
// `fraction`. Omits features that are equal, or missing from `observed`. With `scales`, each
// dimension contributes the square of its scaled difference.
std::vector<FeatureContribution> ComputeTopContributions(const Model& model,
                                                         std::span<const float> observed,
                                                         std::span<const float> expected,
                                                         std::size_t max_count,
                                                         std::span<const float> scales = {});

}  // namespace som
