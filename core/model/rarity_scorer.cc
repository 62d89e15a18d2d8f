#include "core/model/rarity_scorer.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <ranges>

#include "core/model/range_check.h"

namespace som {
namespace {

// ComputeCdf(`hits`) is the fraction of all hits that are in cells with at most `hits` hits.
class HitDistribution {
 public:
  explicit HitDistribution(std::span<const double> hits)
      : sorted_hits_(std::from_range, hits), prefix_sums_(1, 0.0) {
    std::ranges::sort(sorted_hits_);
    std::partial_sum(sorted_hits_.begin(), sorted_hits_.end(), std::back_inserter(prefix_sums_));
  }

  double total() const { return prefix_sums_.back(); }
  double ComputeCdf(double hits) const {
    return prefix_sums_[std::ranges::upper_bound(sorted_hits_, hits) - sorted_hits_.begin()] /
           total();
  }

 private:
  std::vector<double> sorted_hits_;
  std::vector<double> prefix_sums_;
};

// A new row is not counted in its BMU's hits, so a training row's own hit should be subtracted.
// Training also equalizes hits between cells, which cancels about half of that bias, so the
// subtraction applies to half of the weight.
QuantileSketch BuildRaritySketch(std::span<const double> hits, const HitDistribution& distribution,
                                 double row_count) {
  const double hits_per_row = distribution.total() / row_count * (1 - 1e-9);
  std::vector<float> scores;
  std::vector<float> weights;
  for (const double cell_hits : hits) {
    const auto weight = static_cast<float>(cell_hits / distribution.total());
    if (weight == 0) continue;
    for (const double subtracted_hits : {0.0, hits_per_row}) {
      scores.push_back(
          static_cast<float>(1 - distribution.ComputeCdf(cell_hits - subtracted_hits)));
      weights.push_back(weight);
    }
  }
  QuantileSketch sketch = BuildSketch(scores, weights);
  sketch.effective_row_count = row_count;
  return sketch;
}

}  // namespace

RarityScorer RarityScorer::Fit(std::span<const double> hits, double row_count,
                               double contamination) {
  const HitDistribution distribution(hits);
  RarityScorer scorer{.calibration = MakeEmpiricalCalibration(TrimTopScores(
                          BuildRaritySketch(hits, distribution, row_count), contamination))};
  for (const double cell_hits : hits) scorer.rarities.push_back(distribution.ComputeCdf(cell_hits));
  return scorer;
}

absl::Status RarityScorer::Validate(std::size_t cell_count) const {
  SOM_RETURN_IF_ERROR(ValidateValues("rarities", rarities, cell_count, 0, 1));
  return ValidateCalibration(calibration);
}

}  // namespace som
