#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/model/calibration.h"
#include "core/model/matched_row.h"

namespace som {

// Scores a row by its distance to its BMU plus a penalty for the isolation of that cell, so that
// anomalies that have attracted a cell of their own still score high.
struct CombinedScorer {
  std::vector<float> penalties;  // Per cell.
  Calibration calibration;

  // Returns the isolation penalty of each cell. At least one cell must have hits, of which the
  // fraction `contamination` are anomalies.
  static std::vector<float> ComputePenalties(const Matrix& cells, Metric metric,
                                             std::span<const double> hits, double contamination);

  double ComputeScore(const MatchedRow& row) const { return row.distance + penalties[row.bmu]; }

  absl::Status Validate(std::size_t cell_count) const;

  bool operator==(const CombinedScorer&) const = default;
};

}  // namespace som
