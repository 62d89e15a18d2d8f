#include "core/model/combined_scorer.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/base/row_sampling.h"
#include "core/model/range_check.h"
#include "core/search/index.h"

namespace som {
namespace {

// A cell's isolation is its root mean squared distance to the nearest hits, up to this fraction.
constexpr double kNearestHitFraction = 0.15;
constexpr float kIsolationWeight = 0.75F;
// Above this number of non-empty cells, a sample of them is used.
constexpr std::size_t kMaxReferenceCellCount = 1024;

// Returns each cell's fraction of the hits or, on a large map, of a systematic sample of the hits.
std::vector<float> ComputeReferenceFractions(std::span<const double> hits) {
  const double total = std::ranges::fold_left(hits, 0.0, std::plus());
  const std::size_t non_empty_cell_count = hits.size() - std::ranges::count(hits, 0.0);
  std::vector<float> fractions(hits.size());
  double cumulative_hits = 0;
  for (std::size_t cell = 0; cell < hits.size(); ++cell) {
    const double previous_draw_count = std::round(cumulative_hits / total * kMaxReferenceCellCount);
    cumulative_hits += hits[cell];
    const double draw_count =
        std::round(cumulative_hits / total * kMaxReferenceCellCount) - previous_draw_count;
    fractions[cell] = non_empty_cell_count > kMaxReferenceCellCount
                          ? draw_count / kMaxReferenceCellCount
                          : hits[cell] / total;
  }
  return fractions;
}

}  // namespace

std::vector<float> CombinedScorer::ComputePenalties(const Matrix& cells, Metric metric,
                                                    std::span<const double> hits,
                                                    double contamination) {
  // A group of anomalies is isolated only if it cannot supply the nearest hits by itself.
  const double hit_fraction = std::max(kNearestHitFraction, 2 * contamination);
  std::vector<float> fractions = ComputeReferenceFractions(hits);
  const Matrix reference_cells = GatherRows(cells, FindPositiveIndices(fractions));
  std::erase(fractions, 0.0F);
  std::vector<float> isolations =
      ComputeRmsDistanceToNearest(cells, reference_cells, fractions, metric, hit_fraction);
  for (float& isolation : isolations) isolation *= kIsolationWeight;
  return isolations;
}

absl::Status CombinedScorer::Validate(std::size_t cell_count) const {
  SOM_RETURN_IF_ERROR(ValidateValues("penalties", penalties, cell_count, 0, kMaxStatistic));
  return ValidateCalibration(calibration);
}

}  // namespace som
