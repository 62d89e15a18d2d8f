#include "core/inference/predictor.h"

#include <limits>
#include <utility>

#include "core/base/parallel.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr std::size_t kCyclesPerRow = 30;

absl::Status ValidateScoreOptions(const ScoreOptions& options) {
  if (options.explain > kMaxExplainedFeatures) {
    return InvalidArgumentErrorf("explain must be <= {}, got {}", kMaxExplainedFeatures,
                                 options.explain);
  }
  return ValidateScoringOptions(ScoringOptions{.false_alarm_rate = options.false_alarm_rate});
}

Scores ComputeScores(const Model& model, const auto& scorer, double false_alarm_rate,
                     BmuResults&& bmus) {
  const std::size_t row_count = bmus.cells.size();
  const auto make_nan_vector = [&] {
    return std::vector(row_count, std::numeric_limits<double>::quiet_NaN());
  };
  Scores result{.scores = make_nan_vector(),
                .p_values = make_nan_vector(),
                .is_anomaly = std::vector<std::uint8_t>(row_count),
                .cells = std::move(bmus.cells),
                .hits = make_nan_vector(),
                .rarities = make_nan_vector(),
                .distances = std::move(bmus.distances),
                .errors = std::move(bmus.errors),
                .false_alarm_rate = false_alarm_rate};

  ParallelFor(row_count, kCyclesPerRow, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) {
      const std::int32_t bmu = result.cells[row];
      if (bmu == kNoCell) continue;
      result.scores[row] = scorer.ComputeScore(bmu, result.distances[row]);
      result.hits[row] = model.hits[bmu];
      result.rarities[row] = model.scoring.rarity.rarities[bmu];
    }
    scorer.calibration.ComputePValues(std::span(result.scores).first(end).subspan(begin),
                                      std::span(result.p_values).subspan(begin));
    for (std::size_t row = begin; row < end; ++row) {
      result.is_anomaly[row] =
          result.cells[row] == kNoCell || result.p_values[row] <= false_alarm_rate;
    }
  });
  return result;
}

std::vector<Explanation> ExplainRows(const Explainer& explainer, const RowBatch& batch,
                                     const EncodedRows& encoded, const Scores& scores) {
  std::vector<Explanation> explanations(batch.size());
  std::vector<double> values(encoded.column_indices.size());
  for (std::size_t row = 0; row < explanations.size(); ++row) {
    if (scores.cells[row] == kNoCell) continue;
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = batch.at(row, encoded.column_indices[i]);
    explanations[row] = explainer.ExplainRow({.values = values,
                                              .scaled = encoded.rows[row],
                                              .bmu = static_cast<std::size_t>(scores.cells[row]),
                                              .distance = scores.distances[row],
                                              .is_anomaly = scores.is_anomaly[row] != 0});
  }
  return explanations;
}

}  // namespace

Predictor::Predictor(Model model) : model_(std::move(model)), index_(BuildIndex(model_)) {}

absl::StatusOr<BmuResults> Predictor::FindBmus(const RowBatch& rows,
                                               const LookupOptions& options) const {
  if (options.k < 1 || options.k > model_.grid.cell_count()) {
    return InvalidArgumentErrorf("k must be in [1, {}] (the cell count), got {}",
                                 model_.grid.cell_count(), options.k);
  }
  if (!(options.max_distance >= 0)) {
    return InvalidArgumentErrorf("max_distance must be >= 0, got {}", options.max_distance);
  }
  SOM_ASSIGN_OR_RETURN(const EncodedRows encoded, model_.encoder().EncodeRows(rows));
  return FindBmus(encoded, options);
}

BmuResults Predictor::FindBmus(const EncodedRows& rows, const LookupOptions& options) const {
  return SearchBmus(index_, rows, options);
}

absl::StatusOr<Scores> Predictor::ScoreRows(const RowBatch& rows,
                                            const ScoreOptions& options) const {
  SOM_RETURN_IF_ERROR(ValidateScoreOptions(options));
  SOM_RETURN_IF_ERROR(CheckHasCalibration(model_));
  const ScoreMethod method = options.method.value_or(model_.scoring.method);
  const double false_alarm_rate =
      options.false_alarm_rate.value_or(model_.scoring.false_alarm_rate);

  SOM_ASSIGN_OR_RETURN(EncodedRows encoded, model_.encoder().EncodeRows(rows));
  Scores scores = model_.scoring.VisitScorer(method, [&](const auto& scorer) {
    return ComputeScores(model_, scorer, false_alarm_rate, FindBmus(encoded));
  });
  if (options.explain > 0 && rows.size() > 0) {
    scores.explanations =
        ExplainRows(Explainer(model_, method, options.explain), rows, encoded, scores);
  }
  scores.encoded_rows = std::move(encoded.rows);
  return scores;
}

}  // namespace som
