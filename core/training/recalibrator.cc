#include "core/training/recalibrator.h"

#include <algorithm>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/limits.h"
#include "core/training/model_calibration.h"
#include "core/util/status.h"

namespace som {
namespace {

// Warnings are stored in model files and identified by these prefixes, which must not change.
constexpr std::string_view kSkippedRowsWarningPrefix = "recalibration left out";
constexpr std::string_view kImportWarningPrefix = "a code book holds no hits or calibration";

// A codebook that was supplied and never trained uses its calibration rows as its training rows.
bool IsUntrainedCodebook(const Model& model) {
  return model.training.epochs.empty() &&
         model.training.config.initialization == Initialization::kInitialCodebook;
}

}  // namespace

absl::StatusOr<Recalibrator> Recalibrator::Create(const Predictor& predictor,
                                                  const ScoringOptions& options) {
  SOM_RETURN_IF_ERROR(ValidateScoringOptions(options));
  return Recalibrator(predictor, options);
}

absl::Status Recalibrator::AddRows(const RowBatch& rows) {
  if (hits_.size() + rows.size() > kMaxRows) {
    return InvalidArgumentErrorf("recalibration row count exceeds the limit of {}", kMaxRows);
  }
  const Model& model = predictor_->model();
  SOM_ASSIGN_OR_RETURN(const EncodedRows encoded, validator_.ValidateAndEncode(model, rows));
  const BmuResults bmus = predictor_->FindBmus(encoded);
  const std::size_t k = std::min<std::size_t>(2, model.grid.cell_count());
  const BmuResults top_two =
      IsUntrainedCodebook(model) ? predictor_->FindBmus(encoded, {.k = k}) : BmuResults();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (!validator_.AcceptRow(bmus, row) || rows.weight(row) == 0) continue;
    hits_.AddHit(bmus.cells[row], bmus.distances[row], rows.weight(row));
    AddToReservoir(encoded.rows[row]);
    if (top_two.cells.empty()) continue;
    quality_metrics_.AddRow(std::span(top_two.cells).subspan(row * k, k), bmus.distances[row],
                            rows.weight(row));
  }
  return absl::OkStatus();
}

// `row` must correspond to the last entry of `hits_`.
void Recalibrator::AddToReservoir(std::span<const float> row) {
  const double rate =
      options_.false_alarm_rate.value_or(predictor_->model().scoring.false_alarm_rate);
  std::size_t slot = reservoir_.row_count();
  if (slot < ComputeCalibrationRowCount(row.size(), rate)) {
    reservoir_.Reshape(slot + 1, row.size());
    reservoir_indices_.emplace_back();
  } else {
    slot = random_.NextIndex(hits_.size());
    if (slot >= reservoir_.row_count()) return;
  }
  std::ranges::copy(row, reservoir_[slot].begin());
  reservoir_indices_[slot] = hits_.size() - 1;
}

absl::StatusOr<Model> Recalibrator::BuildModel() const {
  const FailedRows& failed_rows = validator_.failed_rows();
  if (hits_.size() == 0) {
    return InvalidArgumentErrorf(
        "recalibration needs at least one usable row with a weight > 0{}{}",
        failed_rows.count > 0 ? "; " : "", failed_rows.first_error);
  }
  Model model = predictor_->model();
  hits_.AccumulateHits(0, model);
  HitList sample;
  for (const std::uint32_t i : reservoir_indices_)
    sample.AddHit(hits_.bmus[i], hits_.distances[i], hits_.weights[i]);
  CalibrateModel(options_,
                 {.rows = reservoir_,
                  .weights = sample.weights,
                  .bmus = sample.bmus,
                  .distances = sample.distances},
                 RowOrigin::kHeldOut, hits_.size(), hits_.weights, model);
  if (IsUntrainedCodebook(model)) {
    model.training.row_count = hits_.size();
    model.training.quantization_error = quality_metrics_.ComputeQuantizationError();
    model.training.topographic_error = quality_metrics_.ComputeTopographicError();
  }

  std::vector<std::string>& warnings = model.training.warnings;
  std::erase_if(warnings, [](const std::string& warning) {
    return warning.starts_with(kSkippedRowsWarningPrefix) ||
           warning.starts_with(kImportWarningPrefix);
  });
  if (failed_rows.count > 0) {
    warnings.push_back(std::format("{} {} of the rows, first {}", kSkippedRowsWarningPrefix,
                                   failed_rows.count, failed_rows.first_error));
  }
  return model;
}

}  // namespace som
