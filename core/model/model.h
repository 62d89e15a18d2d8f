#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/base/grid.h"
#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/features/feature_encoder.h"
#include "core/model/cell_labels.h"
#include "core/model/scoring_parameters.h"
#include "core/model/training_config.h"

namespace som {

// The configuration, history and quality metrics of a training run.
struct TrainingRecord {
  TrainingConfig config;
  std::vector<double> feature_weights;  // Per feature, or empty. Folded into the scaler.
  std::vector<EpochSummary> epochs;
  std::vector<std::string> warnings;
  std::uint64_t row_count = 0;
  double quantization_error = 0;
  double topographic_error = 0;

  // The neighbourhood of the final epoch.
  Neighbourhood last_neighbourhood() const {
    return {.shape = config.neighbourhood,
            .sigma = epochs.empty() ? config.sigma.GetValueAt(1) : epochs.back().sigma};
  }
};

// A trained map with all state needed for inference. Holds no training data.
struct Model {
  Grid grid;
  Metric metric = Metric::kEuclidean;
  FeatureSchema schema;
  Scaler scaler;
  Matrix cells;                    // Encoded; unit vectors under the cosine metric.
  std::vector<double> hits;        // Per cell: total weight of the rows whose BMU it is.
  std::vector<float> cell_errors;  // Per cell: mean distance of those rows, or 0.
  CellLabels labels;
  ScoringParameters scoring;
  TrainingRecord training;

  FeatureEncoder encoder() const { return {schema, scaler, metric}; }
  // Pairs an encoded `row` with its BMU, for a scorer.
  MatchedRow MatchRow(std::span<const float> row, std::size_t bmu, double distance) const {
    return {.values = row, .cell = cells[bmu], .bmu = bmu, .distance = distance, .metric = metric};
  }
};

// Checks that an untrusted (e.g. deserialized) `model` has consistent sizes and in-range values.
absl::Status ValidateModel(const Model& model);

// Returns FAILED_PRECONDITION if `model` has no calibration.
absl::Status CheckHasCalibration(const Model& model);
// Returns FAILED_PRECONDITION if no cell has hits, as in an imported codebook.
absl::Status CheckHasHits(const Model& model);

}  // namespace som
