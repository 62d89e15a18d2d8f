#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/model/model.h"

namespace som {

// The encoded rows of one rank that a model's hits come from, with their BMUs.
struct MatchedRows {
  const Matrix& rows;
  std::span<const float> weights;  // One per row and > 0, or empty for unit weights.
  std::span<const std::int32_t> bmus;
  std::span<const float> distances;
  const Communicator& communicator = Communicator::SingleProcess();

  double weight(std::size_t row) const { return weights.empty() ? 1.0 : weights[row]; }
};

// A sample of MatchedRows, split into folds so that a row is as independent of the other folds as a
// later row is of the training rows: neighbouring rows and the copies of a row are in the same
// fold.
struct CalibrationSet {
  std::size_t fold_count = 0;
  std::vector<std::uint8_t> source_folds;  // Per row of the source, sampled or not.

  // Per sampled row. Copies appear once, with their total weight.
  std::vector<std::uint32_t> source_indices;
  std::vector<std::int32_t> bmus;
  std::vector<float> weights;      // Over all ranks, these sum to the model's hits.
  std::vector<bool> is_recurring;  // Whether another, unmerged sampled row has equal values.
  // Missing values are filled from similar rows, because complete rows score
  // highest and the threshold must hold for them.
  Matrix rows;

  std::size_t size() const { return source_indices.size(); }
  // Returns the indices of the sampled rows in `fold`.
  std::vector<std::uint32_t> ListFold(std::size_t fold) const;
};

// Returns the row count that a CalibrationSet needs to estimate the threshold for
// `false_alarm_rate`.
std::size_t ComputeCalibrationRowCount(std::size_t dimension_count, double false_alarm_rate);

// Collective.
CalibrationSet BuildCalibrationSet(const Model& model, const MatchedRows& source);

}  // namespace som
