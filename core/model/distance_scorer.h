#pragma once

#include "absl/status/status.h"
#include "core/model/calibration.h"
#include "core/model/matched_row.h"

namespace som {

// Scores a row by its distance to its BMU.
struct DistanceScorer {
  Calibration calibration;

  static double ComputeScore(const MatchedRow& row) { return row.distance; }

  absl::Status Validate() const { return ValidateCalibration(calibration); }

  bool operator==(const DistanceScorer&) const = default;
};

}  // namespace som
