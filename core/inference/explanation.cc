#include "core/inference/explanation.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/features/column_reader.h"
#include "core/model/feature_statistics.h"

namespace som {
namespace {

// Isolation is not reported for a row that is not flagged and has a p-value above this.
constexpr double kMaxIsolationPValue = 0.05;
// A BMU is an outlier if one of its features is more than this many standard deviations from the
// mean, and its excess penalty is more than kMinPenaltyRatio times the row's excess distance.
constexpr double kOutlierCellStddevs = 3;
constexpr double kMinPenaltyRatio = 0.25;

double GetMedianScore(const Calibration& calibration) {
  return calibration.sketch.scores[calibration.sketch.FindPointAtFraction(0.5)];
}

double ReadFeatureValue(const Explainer::Row& row, std::size_t feature) {
  return *ColumnReader(row.batch, row.column_indices[feature]).ReadNumber(row.index);
}

// Returns the factor that scales a cosine model's unit-length BMU to the row's norm.
double ComputeNormRatio(const Model& model, const Explainer::Row& row) {
  if (model.metric != Metric::kCosine) return 1;
  double row_norm = 0;
  double cell_norm = 0;
  for (std::size_t i = 0; i < model.schema.features.size(); ++i) {
    if (model.schema.is_categorical(i) || std::isnan(row.match.values[i])) continue;
    row_norm = std::hypot(row_norm, model.encoder().EncodeValue(i, ReadFeatureValue(row, i)));
    cell_norm = std::hypot(cell_norm, row.match.cell[i]);
  }
  const double norm_ratio = row_norm / cell_norm;
  return std::isfinite(norm_ratio) ? norm_ratio : 1;
}

}  // namespace

Explainer::Explainer(const Model& model, ScoreMethod method, std::size_t max_features)
    : model_(model),
      method_(method),
      max_features_(max_features),
      median_distance_(GetMedianScore(model.scoring.distance.calibration)),
      baseline_penalty_(GetMedianScore(model.scoring.combined.calibration) - median_distance_),
      means_(std::from_range, model.scoring.feature_statistics.means) {}

Explanation Explainer::ExplainRow(const Row& row) const {
  const MatchedRow& match = row.match;
  Explanation explanation{.is_isolated_cell = IsIsolationMainCause(row)};
  const bool uses_mean = ShouldCompareWithMean(row);
  std::vector<float> expected(std::from_range, uses_mean ? std::span(means_) : match.cell);
  ExpectNoSentinels(expected);
  explanation.features =
      uses_mean || method_ != ScoreMethod::kLocal
          ? ComputeTopContributions(model_, match.values, expected, max_features_)
          : CompareWithCell(match, expected);

  const double norm_ratio = ComputeNormRatio(model_, row);
  for (FeatureContribution& contribution : explanation.features) {
    const std::size_t i = contribution.feature;
    if (model_.schema.is_categorical(i)) {
      contribution.observed_category =
          ColumnReader(row.batch, row.column_indices[i]).ReadCategory(row.index);
    } else {
      contribution.observed = ReadFeatureValue(row, i);
      contribution.expected = model_.encoder().DecodeValue(i, expected[i] * norm_ratio);
    }
  }
  if (explanation.is_isolated_cell) {
    std::vector<float> cell(std::from_range, match.cell);
    for (std::size_t i = 0; i < cell.size(); ++i) {
      if (std::isnan(match.values[i])) cell[i] = match.values[i];
    }
    explanation.cell_features = ComputeTopContributions(model_, cell, means_, max_features_);
  }
  return explanation;
}

// The rows with a sentinel have their own cells, which would mask it.
void Explainer::ExpectNoSentinels(std::span<float> expected) const {
  for (const FeatureEncoding& encoding : model_.schema.encodings)
    std::ranges::fill(expected.subspan(encoding.first_indicator, encoding.sentinels.size()), 0.0F);
}

// Weights the differences as the local score does. If the row violates an implication, the implied
// category becomes the `expected` one, and is listed first.
std::vector<FeatureContribution> Explainer::CompareWithCell(const MatchedRow& row,
                                                            std::vector<float>& expected) const {
  const LocalScorer& scorer = *model_.scoring.local;
  std::vector<float> scales(std::from_range, scorer.inverse_stddevs[row.bmu]);
  if (const Implication* violation = scorer.FindViolation(row.values)) {
    const std::size_t implied = violation->conclusion;
    expected[implied] = 2 * model_.scaler.factors[implied];  // Above any other category's.
    scales[implied] =
        static_cast<float>(2 * scorer.ComputeNorms(row).diagonal + 1) / expected[implied];
  }
  return ComputeTopContributions(model_, row.values, expected, max_features_, scales);
}

bool Explainer::IsIsolationMainCause(const Row& row) const {
  if (method_ == ScoreMethod::kDistance) return false;
  const ScoringParameters& scoring = model_.scoring;
  const double score = scoring.combined.ComputeScore(row.match);
  if (!row.is_anomaly && scoring.combined.calibration.ComputePValue(score) > kMaxIsolationPValue)
    return false;
  return IsPenaltyDominant(row, 1);
}

// A heavy tail has its own cells, so a row far along it has a BMU far along it too. The feature
// that makes both anomalous then contributes least to the difference between them.
bool Explainer::ShouldCompareWithMean(const Row& row) const {
  if (method_ == ScoreMethod::kDistance || model_.metric == Metric::kCosine) return false;
  const std::span<const float> cell = model_.cells[row.match.bmu];
  return IsPenaltyDominant(row, kMinPenaltyRatio) &&
         std::ranges::any_of(std::views::iota(0UZ, cell.size()), [&](std::size_t i) {
           return !model_.schema.is_indicator(i) &&
                  std::abs(cell[i] - means_[i]) >
                      kOutlierCellStddevs *
                          model_.scoring.feature_statistics.GetDriftUnit(model_.encoder(), i);
         });
}

bool Explainer::IsPenaltyDominant(const Row& row, double distance_factor) const {
  return model_.scoring.combined.penalties[row.match.bmu] - baseline_penalty_ >
         distance_factor * std::abs(row.match.distance - median_distance_);
}

}  // namespace som
