#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/base/metric.h"

namespace som {

inline constexpr std::int32_t kNoLabel = -1;

// All vectors are empty for a model without labels.
struct CellLabels {
  std::vector<std::string> names;  // Sorted bytewise.
  // Per cell: the index in `names` of the most frequent label among its hits, or kNoLabel.
  std::vector<std::int32_t> majority_labels;
  // Per cell: the fraction of its labeled hits that have the majority label, or 0.
  std::vector<float> majority_fractions;
  // Per cell: the nearest labeled cell, which classifies its rows.
  std::vector<std::int32_t> source_cells;
};

// Labels each cell by weighted majority vote. `row_labels` are indices into `names`, or kNoLabel;
// `weights` may be empty. Ties resolve to the name that sorts first. `names` must be identical on
// all ranks.
CellLabels LabelCells(const Matrix& cells, Metric metric, std::span<const std::string> names,
                      std::span<const std::int32_t> row_labels, std::span<const std::int32_t> bmus,
                      std::span<const float> weights,
                      const Communicator& communicator = Communicator::SingleProcess());

}  // namespace som
