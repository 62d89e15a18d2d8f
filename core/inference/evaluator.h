#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "core/features/row_batch.h"
#include "core/inference/failed_rows.h"
#include "core/inference/predictor.h"
#include "core/model/quality_metrics.h"

namespace som {

struct Evaluation {
  std::uint64_t row_count = 0;
  FailedRows failed_rows;
  double quantization_error = 0;
  double topographic_error = 0;
  double empty_cell_fraction = 0;
  std::optional<double> accuracy;
};

// Computes quality metrics over a stream of row batches in constant memory. `predictor` must
// outlive the evaluator.
class Evaluator {
 public:
  explicit Evaluator(const Predictor& predictor);

  absl::Status AddRows(const RowBatch& rows);
  // Returns INVALID_ARGUMENT if no row with positive weight was evaluated.
  absl::StatusOr<Evaluation> Finish() const;

 private:
  const Predictor& predictor_;
  QualityMetrics metrics_;
  Evaluation counts_;
  double labeled_weight_ = 0;
  double correct_weight_ = 0;
};

}  // namespace som
