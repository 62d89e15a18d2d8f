#include "core/io/scoring_codec.h"

#include <optional>
#include <utility>
#include <vector>

#include "core/io/proto_conversion.h"
#include "core/io/proto_util.h"
#include "core/util/status.h"

namespace som {
namespace {

v1::StoredCalibration EncodeCalibration(const Calibration& calibration) {
  v1::StoredCalibration stored;
  AppendToField(calibration.sketch.scores, stored.mutable_scores());
  AppendToField(calibration.sketch.cumulative_weights, stored.mutable_totals());
  stored.set_rows(calibration.sketch.effective_row_count);
  stored.set_tail_start(calibration.tail.threshold);
  stored.set_tail_p_value(calibration.tail.p_value);
  stored.set_tail_scale(calibration.tail.scale);
  stored.set_tail_shape(calibration.tail.shape);
  return stored;
}

Calibration DecodeCalibration(const v1::StoredCalibration& stored) {
  return {.sketch = {.scores = ToVector(stored.scores()),
                     .cumulative_weights = ToVector(stored.totals()),
                     .effective_row_count = stored.rows()},
          .tail = {.threshold = stored.tail_start(),
                   .p_value = stored.tail_p_value(),
                   .scale = stored.tail_scale(),
                   .shape = stored.tail_shape()}};
}

void EncodeLocalScorer(const LocalScorer& scorer, v1::StoredLocalScorer& stored) {
  AppendToField(scorer.inverse_stddevs.values(), stored.mutable_inverse_stddevs());
  AppendToField(scorer.whitening.values(), stored.mutable_whitening());
  AppendToField(scorer.regions, stored.mutable_regions());
  stored.set_diagonal_weight(scorer.diagonal_weight);
  stored.set_regional_weight(scorer.regional_weight);
  stored.set_isolation_weight(scorer.isolation_weight);
  for (const auto [premise, conclusion] : scorer.implications) {
    stored.add_implications(premise);
    stored.add_implications(conclusion);
  }
  *stored.mutable_calibration() = EncodeCalibration(scorer.calibration);
}

absl::StatusOr<std::optional<LocalScorer>> DecodeLocalScorer(const v1::StoredScoring& scoring,
                                                             const FeatureSchema& schema) {
  if (!scoring.has_local()) return std::nullopt;
  const v1::StoredLocalScorer& stored = scoring.local();
  LocalScorer scorer{.regions = ToVector(stored.regions()),
                     .penalties = ToVector(scoring.penalties()),
                     .diagonal_weight = stored.diagonal_weight(),
                     .regional_weight = stored.regional_weight(),
                     .isolation_weight = stored.isolation_weight(),
                     .calibration = DecodeCalibration(stored.calibration())};
  SOM_ASSIGN_OR_RETURN(scorer.inverse_stddevs, ToMatrix("inverse_stddevs", stored.inverse_stddevs(),
                                                        schema.CountDimensions()));
  if (!stored.whitening().empty()) {
    SOM_ASSIGN_OR_RETURN(scorer.whitening,
                         ToMatrix("whitening", stored.whitening(), schema.features.size()));
  }
  for (int i = 0; i + 1 < stored.implications_size(); i += 2) {
    scorer.implications.push_back({stored.implications(i), stored.implications(i + 1)});
  }
  return scorer;
}

}  // namespace

v1::StoredScoring EncodeScoring(const ScoringParameters& scoring) {
  v1::StoredScoring stored;
  stored.set_method(ToProto(scoring.method));
  stored.set_false_alarm_rate(scoring.false_alarm_rate);
  stored.set_contamination(scoring.contamination);
  AppendToField(scoring.combined.penalties, stored.mutable_penalties());
  AppendToField(scoring.rarity.rarities, stored.mutable_rarities());
  *stored.mutable_combined() = EncodeCalibration(scoring.combined.calibration);
  *stored.mutable_distance() = EncodeCalibration(scoring.distance.calibration);
  *stored.mutable_rarity() = EncodeCalibration(scoring.rarity.calibration);
  AppendToField(scoring.feature_statistics.means, stored.mutable_means());
  AppendToField(scoring.feature_statistics.stddevs, stored.mutable_spreads());
  AppendToField(scoring.feature_statistics.missing_fractions, stored.mutable_missing_shares());
  AppendToField(scoring.feature_statistics.low_fractions, stored.mutable_low_shares());
  AppendToField(scoring.feature_statistics.high_fractions, stored.mutable_high_shares());
  if (scoring.local) EncodeLocalScorer(*scoring.local, *stored.mutable_local());
  return stored;
}

absl::StatusOr<ScoringParameters> DecodeScoring(const v1::StoredScoring& stored,
                                                const FeatureSchema& schema) {
  const std::optional<ScoreMethod> method = FromProto<ScoreMethod>(stored.method());
  if (!method) {
    return InvalidArgumentErrorf("unknown score method {}", static_cast<int>(stored.method()));
  }
  SOM_ASSIGN_OR_RETURN(std::optional<LocalScorer> local, DecodeLocalScorer(stored, schema));
  return ScoringParameters{
      .method = *method,
      .false_alarm_rate = stored.false_alarm_rate(),
      .contamination = stored.contamination(),
      .combined = {.penalties = ToVector(stored.penalties()),
                   .calibration = DecodeCalibration(stored.combined())},
      .distance = {.calibration = DecodeCalibration(stored.distance())},
      .rarity = {.rarities = ToVector(stored.rarities()),
                 .calibration = DecodeCalibration(stored.rarity())},
      .local = std::move(local),
      .feature_statistics = {.means = ToVector(stored.means()),
                             .stddevs = ToVector(stored.spreads()),
                             .missing_fractions = ToVector(stored.missing_shares()),
                             .low_fractions = ToVector(stored.low_shares()),
                             .high_fractions = ToVector(stored.high_shares())}};
}

}  // namespace som
