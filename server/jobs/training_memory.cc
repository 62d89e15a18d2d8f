#include "server/jobs/training_memory.h"

#include <algorithm>

#include "core/base/grid.h"
#include "core/dataset/training_options.h"
#include "core/simd/vector_ops.h"
#include "core/training/calibration_set.h"
#include "core/util/status.h"

namespace som::server {

std::size_t EstimateIngestionBytes(const DatasetBuilder& builder, const RowBatch& rows) {
  const TrainingOptions& options = builder.options();
  std::size_t bytes_per_row = rows.width * sizeof(float);
  if (options.start_model) {
    // The rows are encoded and then copied.
    bytes_per_row = 2 * options.start_model->cells.width() * sizeof(float);
  } else if (!rows.text_columns.empty() || !options.categorical_columns.empty()) {
    bytes_per_row += rows.width * sizeof(double);  // A copy in which numbers replace the text.
  }
  return rows.size() * bytes_per_row + (rows.weights.size() + rows.labels.size()) * sizeof(float);
}

std::size_t EstimateCalibrationBytes(const CalibrationShape& shape, ScoreMethod method,
                                     double false_alarm_rate) {
  // The local scorer's variances and their sums, over all rows and without one fold.
  constexpr std::size_t kCodebookCount = 4;
  // One per region: for each of up to 16 folds, and as for the variances.
  constexpr std::size_t kCovarianceCount = std::size_t{16} * (16 + kCodebookCount);
  const std::size_t sample_row_count = std::min(
      shape.row_count, ComputeCalibrationRowCount(shape.dimension_count, false_alarm_rate));
  std::size_t value_count = 2 * sample_row_count * shape.dimension_count;  // Rows and residuals.
  if (method == ScoreMethod::kLocal) {
    value_count += kCodebookCount * shape.cell_count * shape.dimension_count;
    if (shape.feature_count <= kMaxWhitenedWidth) {
      value_count += kCovarianceCount * shape.feature_count * shape.feature_count;
    }
  }
  return value_count * sizeof(float);
}

absl::StatusOr<std::size_t> EstimateTrainingBytes(const JobRequest& request) {
  constexpr std::size_t kBytesPerRow = 48;            // BMUs, distances and scores.
  constexpr std::size_t kBytesPerCell = 256;          // Hits, statistics and projection.
  constexpr std::size_t kBytesPerCodebookValue = 40;  // Codebook, index, sums and two previews.
  const TrainingOptions& options = request.options;
  const ScoringOptions scoring = ResolveScoringOptions(options);
  const std::size_t row_count = request.rows.row_count();
  const std::size_t dimension_count = std::max(request.rows.EstimateDimensionCount(), 1UZ);
  // With a start model, the stored rows already have their indicators.
  const std::size_t indicator_count =
      options.start_model ? 0 : dimension_count - request.column_count;
  SOM_ASSIGN_OR_RETURN(const Grid grid, ResolveGrid(options, row_count, /*feature_count=*/1));
  const std::size_t calibration_bytes = EstimateCalibrationBytes(
      {.row_count = row_count,
       .cell_count = grid.cell_count(),
       .feature_count = request.column_count,
       .dimension_count = dimension_count},
      scoring.method.value_or(ScoreMethod::kLocal),
      scoring.false_alarm_rate.value_or(ScoringParameters().false_alarm_rate));
  return row_count * (kBytesPerRow + indicator_count * sizeof(float)) +
         grid.cell_count() * (kBytesPerCell + dimension_count * kBytesPerCodebookValue) +
         calibration_bytes;
}

}  // namespace som::server
