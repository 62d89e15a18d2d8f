#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/features/scaler.h"
#include "core/model/model.h"

namespace som {

// Scaled training rows, each with at least one non-missing value. `rows`, `weights` and `labels`
// are local to this rank and may be empty; apart from `row_range`, the other fields are equal on
// all ranks.
struct Dataset {
  const Communicator* communicator = &Communicator::SingleProcess();
  ShardRange<std::size_t> row_range;  // Range of the local rows among all ranks; `total` >= 1.
  FeatureSchema schema;
  Scaler scaler;
  std::vector<double> feature_weights;  // One per feature, or empty.
  Matrix rows;
  bool has_missing_values = false;  // True if any value on any rank is NaN.
  std::vector<float> weights;       // One per row and > 0, or empty for unit weights.
  std::vector<std::string> label_names;
  std::vector<std::int32_t> labels;  // One per row, or empty.
  std::vector<std::string> warnings;

  double weight(std::size_t row) const { return weights.empty() ? 1.0 : weights[row]; }
};

}  // namespace som
