#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "core/model/combined_scorer.h"
#include "core/model/distance_scorer.h"
#include "core/model/feature_statistics.h"
#include "core/model/local_scorer.h"
#include "core/model/rarity_scorer.h"

namespace som {

enum class ScoreMethod : std::uint8_t { kCombined, kDistance, kRarity, kLocal };

struct ScoringOptions {
  std::optional<ScoreMethod> method;
  std::optional<double> false_alarm_rate;
  std::optional<double> contamination;
};

absl::Status ValidateScoringOptions(const ScoringOptions& options);

// The state, besides cells and hits, that maps a BMU and a distance to a score and a p-value. A
// model imported without hits has only the first three fields.
struct ScoringParameters {
  ScoreMethod method = ScoreMethod::kCombined;
  double false_alarm_rate = 0.01;
  double contamination = 0;

  // One scorer per method, because a request may select any of them. Each owns its per-cell
  // statistics and its `calibration`, and has ComputeScore(MatchedRow).
  CombinedScorer combined;
  DistanceScorer distance;
  RarityScorer rarity;
  // Only where `method` is kLocal, since it doubles the size of a model.
  std::optional<LocalScorer> local;

  FeatureStatistics feature_statistics;

  // Returns `visitor(scorer)` for the scorer of `score_method`. This is the only dispatch on a
  // method, and does not compile for a method without a scorer.
  decltype(auto) VisitScorer(ScoreMethod score_method, auto visitor) const {
    switch (score_method) {
      case ScoreMethod::kCombined:
        return visitor(combined);
      case ScoreMethod::kDistance:
        return visitor(distance);
      case ScoreMethod::kRarity:
        return visitor(rarity);
      case ScoreMethod::kLocal:
        return visitor(*local);
    }
    std::unreachable();
  }

  bool is_calibrated() const { return !combined.penalties.empty(); }
  // The effective number of normal rows in the hits. Only the rarity calibration counts them all.
  double effective_row_count() const {
    return std::max(distance.calibration.sketch.effective_row_count,
                    rarity.calibration.sketch.effective_row_count);
  }

  // Updates the fields that depend only on the cells and their hits, which represent `row_count`
  // rows.
  void FitCellStatistics(const Matrix& cells, Metric metric, std::span<const double> hits,
                         double row_count);

  // Checks untrusted parameters against a model with these per-cell `hits` and this `schema`.
  absl::Status Validate(std::span<const double> hits, const FeatureSchema& schema) const;

  bool operator==(const ScoringParameters&) const = default;
};

}  // namespace som
