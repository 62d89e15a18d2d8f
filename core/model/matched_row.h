#pragma once

#include <cstddef>
#include <span>

#include "core/base/metric.h"

namespace som {

// An encoded row with its BMU: the input of every scorer.
struct MatchedRow {
  std::span<const float> values;  // A row of a Matrix.
  std::span<const float> cell;    // The BMU's row of a Matrix.
  std::size_t bmu = 0;
  double distance = 0;
  Metric metric = Metric::kEuclidean;
};

}  // namespace som
