#pragma once

#include <vector>

#include "core/model/model.h"
#include "core/training/calibration_set.h"

namespace som {

// Out-of-sample score estimates, one per sampled row of a CalibrationSet.
struct HeldOutScores {
  std::vector<float> distance;
  std::vector<float> combined;
  std::vector<float> local;  // Empty unless the model's method is local.
};

// Scores are biased low for the rows used to fit the model. This scores each fold of `set`
// by a model from which that fold has been subtracted, which needs no second training and no
// knowledge of the algorithm. The cells are unchanged unless `has_trained_cells`.
//
// Requires the penalties of `model`. If its method is kLocal, also fits `model.scoring.local`.
// Collective.
HeldOutScores CrossValidate(const MatchedRows& source, const CalibrationSet& set,
                            bool has_trained_cells, Model& model);

}  // namespace som
