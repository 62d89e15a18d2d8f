#pragma once

#include "core/model/model.h"
#include "core/monitoring/drift.h"
#include "core/monitoring/drift_window.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {

// Scores `rows` into `window`, then measures drift over the window.
inline DriftReport ScoreAndMeasureDrift(const Table& rows, const Model& model,
                                        DriftWindow& window) {
  window.AddRows(model, ScoreTable(model, rows));
  return MeasureDrift(model, window).value();
}

}  // namespace som
