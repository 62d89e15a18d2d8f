#include "core/inference/evaluator.h"

#include <algorithm>

#include "core/util/status.h"

namespace som {

Evaluator::Evaluator(const Predictor& predictor)
    : predictor_(predictor), metrics_(predictor.model().grid) {}

absl::Status Evaluator::AddRows(const RowBatch& rows) {
  const std::size_t first_row = counts_.row_count + counts_.failed_rows.count;
  const std::size_t k = std::min<std::size_t>(2, predictor_.model().grid.cell_count());
  SOM_RETURN_IF_ERROR(ValidateRowBatch(rows, first_row));
  SOM_ASSIGN_OR_RETURN(const BmuResults bmus, predictor_.FindBmus(rows, {.k = k}));
  for (const RowError& error : bmus.errors) {
    counts_.failed_rows.AddError(first_row + error.row, error.message);
  }
  counts_.row_count += rows.size() - bmus.errors.size();

  const CellLabels& labels = predictor_.model().labels;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const std::span best_cells = std::span(bmus.cells).subspan(row * k, k);
    if (best_cells.front() == kNoCell) continue;
    metrics_.AddRow(best_cells, bmus.distances[row * k], rows.weight(row));
    if (labels.names.empty() || rows.labels.empty() || rows.labels[row].empty()) continue;
    labeled_weight_ += rows.weight(row);
    if (rows.labels[row] ==
        labels.names[labels.majority_labels[labels.source_cells[best_cells.front()]]]) {
      correct_weight_ += rows.weight(row);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Evaluation> Evaluator::Finish() const {
  if (metrics_.total_weight() == 0) {
    return counts_.failed_rows.count == 0 ? InvalidArgumentErrorf("there are no rows to evaluate")
                                          : InvalidArgumentErrorf("no row could be evaluated; {}",
                                                                  counts_.failed_rows.first_error);
  }
  Evaluation result = counts_;
  result.quantization_error = metrics_.ComputeQuantizationError();
  result.topographic_error = metrics_.ComputeTopographicError();
  result.empty_cell_fraction = metrics_.ComputeEmptyCellFraction();
  if (labeled_weight_ > 0) result.accuracy = correct_weight_ / labeled_weight_;
  return result;
}

}  // namespace som
