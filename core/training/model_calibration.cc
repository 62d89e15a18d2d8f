#include "core/training/model_calibration.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/row_sampling.h"
#include "core/features/column_statistics.h"
#include "core/training/cross_validation.h"

namespace som {
namespace {

// Warnings are stored in model files and identified by this prefix, which must not change.
constexpr std::string_view kOutlierRowsWarningPrefix = "some rows score far above the rest";

// A reported outlier scores at least this many times ComputeTypicalSpread().
constexpr double kMinOutlierSpreads = 6;

// Returns Kish's effective sample size.
double ComputeEffectiveRowCount(std::size_t row_count, std::span<const float> weights,
                                const Communicator& communicator) {
  double sum = weights.empty() ? static_cast<double>(row_count) : 0;
  double squared_sum = sum;
  for (const double weight : weights) {
    sum += weight;
    squared_sum += weight * weight;
  }
  communicator.AllReduceScalars(sum, squared_sum);
  return std::max(1.0, sum * sum / squared_sum);
}

// Returns the largest standard deviation of a dimension among the cells of the typical rows. In few
// dimensions or with discrete values most scores are near 0, so they alone give no scale for
// outlier distances.
double ComputeTypicalSpread(const Model& model) {
  const auto& [penalties, calibration] = model.scoring.combined;
  const float max_penalty =
      calibration.sketch.scores[calibration.sketch.FindPointAtFraction(kMaxExtremeFraction)];
  std::vector<float> weights(penalties.size());
  for (auto [weight, penalty, hits] : std::views::zip(weights, penalties, model.hits))
    weight = penalty <= max_penalty ? static_cast<float>(hits) : 0;
  const ColumnSums sums = ComputeColumnSums(model.cells, weights, Communicator::SingleProcess());
  double max_variance = 0;
  for (const auto [weight, sum, squares] :
       std::views::zip(sums.weights, sums.sums, sums.squared_sums)) {
    if (weight > 0)
      max_variance = std::max(max_variance, squares / weight - std::pow(sum / weight, 2));
  }
  return std::sqrt(max_variance);
}

void UpdateOutlierRowsWarning(std::size_t row_count, Model& model) {
  std::vector<std::string>& warnings = model.training.warnings;
  std::erase_if(warnings, [](const std::string& warning) {
    return warning.starts_with(kOutlierRowsWarningPrefix);
  });
  const ScoringParameters& scoring = model.scoring;
  const double min_score =
      model.metric == Metric::kCosine ? 0 : kMinOutlierSpreads * ComputeTypicalSpread(model);
  const double outlier_fraction =
      (1 - scoring.contamination) *
      ComputeOutlierFraction(scoring.combined.calibration.sketch, min_score);
  if (outlier_fraction == 0) return;
  warnings.push_back(std::format(
      "{}: about {} of {}; if they are anomalies, set contamination to {:.2g} so that they do not "
      "raise the threshold",
      kOutlierRowsWarningPrefix, std::max(1LL, std::llround(outlier_fraction * row_count)),
      row_count, scoring.contamination + outlier_fraction));
}

void FitFeatureStatistics(const MatchedRows& source, Model& model) {
  FeatureStatistics& statistics = model.scoring.feature_statistics;
  const ShardRange range = source.communicator.ComputeShardRange(source.rows.row_count());
  if (range.total <= kFeatureStatisticsSampleSize) {
    statistics.Fit(model.encoder(), source.rows, source.weights, source.communicator);
    return;
  }
  const std::vector<std::uint32_t> row_indices =
      SampleStratifiedIndices(kFeatureStatisticsSampleSize, range);
  std::vector<float> weights;
  weights.reserve(row_indices.size());
  for (const std::uint32_t row : row_indices)
    weights.push_back(static_cast<float>(source.weight(row)));
  statistics.Fit(model.encoder(), GatherRows(source.rows, row_indices), weights,
                 source.communicator);
}

}  // namespace

void CalibrateModel(const ScoringOptions& options, const MatchedRows& rows, RowOrigin origin,
                    std::size_t hit_row_count, std::span<const float> hit_weights, Model& model) {
  const Communicator& communicator = rows.communicator;
  ScoringParameters& scoring = model.scoring;
  scoring = {.method = options.method.value_or(scoring.method),
             .false_alarm_rate = options.false_alarm_rate.value_or(scoring.false_alarm_rate),
             .contamination = options.contamination.value_or(0)};
  FitFeatureStatistics(rows, model);
  scoring.FitCellStatistics(model.cells, model.metric, model.hits,
                            ComputeEffectiveRowCount(hit_row_count, hit_weights, communicator));

  const CalibrationSet set = BuildCalibrationSet(model, rows);
  const HeldOutScores scores = CrossValidate(
      rows, set, origin == RowOrigin::kTraining && !model.training.epochs.empty(), model);
  const auto fit_calibration = [&](std::span<const float> method_scores) {
    return FitCalibration(
        BuildSketch(method_scores, set.weights, scoring.contamination, communicator));
  };
  scoring.distance.calibration = fit_calibration(scores.distance);
  scoring.combined.calibration = fit_calibration(scores.combined);
  if (scoring.local) scoring.local->calibration = fit_calibration(scores.local);
  UpdateOutlierRowsWarning(communicator.AllReduceCount(hit_row_count), model);
}

}  // namespace som
