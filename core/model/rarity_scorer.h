#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/model/calibration.h"
#include "core/model/matched_row.h"

namespace som {

// Scores a row by how few hits its BMU has.
struct RarityScorer {
  // Per cell: the fraction of all hits that are in cells with no more hits than this one.
  std::vector<double> rarities;
  Calibration calibration;

  // `row_count` is the effective number of rows in `hits`, of which the fraction `contamination`
  // are anomalies.
  static RarityScorer Fit(std::span<const double> hits, double row_count, double contamination);

  double ComputeScore(const MatchedRow& row) const { return 1 - rarities[row.bmu]; }

  absl::Status Validate(std::size_t cell_count) const;

  bool operator==(const RarityScorer&) const = default;
};

}  // namespace som
