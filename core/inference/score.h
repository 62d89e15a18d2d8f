#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/matrix.h"
#include "core/features/row_batch.h"
#include "core/inference/explanation.h"
#include "core/model/model.h"

namespace som {

inline constexpr std::size_t kMaxExplainedFeatures = 64;

// See proto/som/v1/lookup.proto for semantics, defaults and limits.
struct ScoreOptions {
  std::optional<ScoreMethod> method;
  std::optional<double> false_alarm_rate;
  std::size_t explain = 0;
};

// Parallel arrays with one entry per row. For a failed row, numbers are NaN, the cell is kNoCell
// and `is_anomaly` is 1.
struct Scores {
  std::vector<double> scores;
  std::vector<double> p_values;
  std::vector<std::uint8_t> is_anomaly;
  std::vector<std::int32_t> cells;
  std::vector<double> hits;
  std::vector<double> rarities;
  std::vector<double> distances;
  std::vector<RowError> errors;           // Sorted by row index.
  std::vector<Explanation> explanations;  // Empty unless `explain` > 0.

  double false_alarm_rate = 0;  // The rate that decided `is_anomaly`.
  Matrix encoded_rows;          // For drift statistics.
};

}  // namespace som
