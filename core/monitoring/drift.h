#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/model.h"
#include "core/monitoring/drift_window.h"

namespace som {

enum class DriftVerdict : std::uint8_t { kTooFewRows, kStable, kDrifted };

struct CellShift {
  std::size_t cell = 0;
  double training_fraction = 0;
  double live_fraction = 0;
};

struct FeatureShift {
  std::size_t feature = 0;  // Index in the model's schema.
  double training_mean = 0;
  double live_mean = 0;  // NaN if the feature is missing from every live row.
  double shift = 0;      // In standard deviations; NaN if `live_mean` is.
  // For a categorical feature: the category that changed most. The means are then its fractions.
  std::optional<std::string> category;
};

// See proto/som/v1/monitoring.proto for semantics and units.
struct DriftReport {
  DriftVerdict verdict = DriftVerdict::kTooFewRows;
  std::string summary;
  std::uint64_t row_count = 0;
  double magnitude = 0;
  double moved_fraction = 0;
  double alarm_rate = 0;
  double expected_alarm_rate = 0;
  std::vector<CellShift> cells;
  std::vector<FeatureShift> features;
  std::vector<double> live_hits;
};

// Compares the rows in `window` with the rows that `model` was calibrated on.
absl::StatusOr<DriftReport> MeasureDrift(const Model& model, const DriftWindow& window);

}  // namespace som
