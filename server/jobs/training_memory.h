#pragma once

// Estimates of the memory that training and calibration need. docs/operations.md lists them.

#include <cstddef>

#include "absl/status/statusor.h"
#include "core/dataset/dataset_builder.h"
#include "core/features/row_batch.h"
#include "core/model/scoring_parameters.h"
#include "server/jobs/job_scheduler.h"

namespace som::server {

// Returns how much memory `builder` needs, in addition to its size, to add `rows`.
std::size_t EstimateIngestionBytes(const DatasetBuilder& builder, const RowBatch& rows);

struct CalibrationShape {
  std::size_t row_count = 0;
  std::size_t cell_count = 0;
  std::size_t feature_count = 0;
  std::size_t dimension_count = 0;
};

// Returns the memory for the sample that calibration draws from the rows, and for fitting the
// scorer of `method`.
std::size_t EstimateCalibrationBytes(const CalibrationShape& shape, ScoreMethod method,
                                     double false_alarm_rate);

// Returns the memory that training needs in addition to `request.rows`.
absl::StatusOr<std::size_t> EstimateTrainingBytes(const JobRequest& request);

}  // namespace som::server
