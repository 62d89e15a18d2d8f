#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/model/model.h"
#include "core/training/calibration_set.h"

namespace som {

// The origin of the `rows` argument of CalibrateModel.
enum class RowOrigin : std::uint8_t {
  kTraining,  // All rows that the cells were trained on.
  kHeldOut,   // A uniform sample of rows not used in training.
};

// Sets `model.scoring`, and replaces the warnings of any previous calibration. All other fields of
// `model` must be set. `hit_weights` has the weight of each of this rank's `hit_row_count` rows in
// `model.hits`, or is empty for unit weights. Collective.
void CalibrateModel(const ScoringOptions& options, const MatchedRows& rows, RowOrigin origin,
                    std::size_t hit_row_count, std::span<const float> hit_weights, Model& model);

}  // namespace som
