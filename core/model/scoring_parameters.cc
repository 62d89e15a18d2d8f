#include "core/model/scoring_parameters.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/model/range_check.h"
#include "core/util/status.h"

namespace som {

absl::Status ValidateScoringOptions(const ScoringOptions& options) {
  if (const auto rate = options.false_alarm_rate;
      rate && (*rate <= 0 || *rate >= 1 || std::isnan(*rate))) {
    return InvalidArgumentErrorf("false_alarm_rate must be in (0, 1), got {}", *rate);
  }
  if (const auto fraction = options.contamination;
      fraction && (*fraction < 0 || *fraction >= 0.5 || std::isnan(*fraction))) {
    return InvalidArgumentErrorf("contamination must be in [0, 0.5), got {}", *fraction);
  }
  return absl::OkStatus();
}

void ScoringParameters::FitCellStatistics(const Matrix& cells, Metric metric,
                                          std::span<const double> hits, double row_count) {
  combined.penalties = CombinedScorer::ComputePenalties(cells, metric, hits, contamination);
  rarity = RarityScorer::Fit(hits, row_count, contamination);
  if (local) local->penalties = combined.penalties;
}

absl::Status ScoringParameters::Validate(std::span<const double> hits,
                                         const FeatureSchema& schema) const {
  SOM_RETURN_IF_ERROR(ValidateScoringOptions(
      {.false_alarm_rate = false_alarm_rate, .contamination = contamination}));
  const ScoringParameters uncalibrated{
      .method = method, .false_alarm_rate = false_alarm_rate, .contamination = contamination};
  if (*this == uncalibrated) return absl::OkStatus();

  SOM_RETURN_IF_ERROR(combined.Validate(hits.size()));
  SOM_RETURN_IF_ERROR(distance.Validate());
  SOM_RETURN_IF_ERROR(rarity.Validate(hits.size()));
  const std::size_t dimension_count = schema.CountDimensions();
  if (local.has_value() != (method == ScoreMethod::kLocal)) {
    return InvalidArgumentErrorf(
        "the model must have a local scorer if and only if its method is local");
  }
  if (local)
    SOM_RETURN_IF_ERROR(local->Validate(hits.size(), schema.features.size(), dimension_count));
  SOM_RETURN_IF_ERROR(feature_statistics.Validate(dimension_count));
  if (const double total_hits = std::ranges::fold_left(hits, 0.0, std::plus());
      total_hits <= 0 || total_hits > kMaxStatistic) {
    return InvalidArgumentErrorf("the total hits of a calibrated model must be in (0, {}], got {}",
                                 kMaxStatistic, total_hits);
  }
  return absl::OkStatus();
}

}  // namespace som
