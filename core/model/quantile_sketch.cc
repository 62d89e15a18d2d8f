#include "core/model/quantile_sketch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "hwy/contrib/sort/vqsort.h"

namespace som {
namespace {

// A point represents at most this fraction of the weight above it.
constexpr double kResolution = 0.012;
// Sketches still to be merged or trimmed use a finer resolution, so that errors do not accumulate.
constexpr double kIntermediateResolution = kResolution / 32;
// Rows sorted per block, which keeps the working set in cache and memory use constant.
constexpr std::size_t kRowsPerBlock = std::size_t{1} << 16;

// Replaces runs of adjacent points with their weighted medians. `get_score(i)` may repeat. Runs
// never split ties, so a frequent score keeps its own point.
template <typename ScoreGetter>
QuantileSketch CompressPoints(const ScoreGetter& get_score,
                              std::span<const double> cumulative_weights,
                              double effective_row_count, double resolution) {
  QuantileSketch sketch{.effective_row_count = effective_row_count};
  if (cumulative_weights.empty()) return sketch;
  // Points with less weight than this have decayed, and are merged.
  const double half_row_weight = 0.5 * cumulative_weights.back() / effective_row_count;
  const std::size_t point_count = cumulative_weights.size();
  double weight_above = 0;
  for (std::size_t first_point = 0; first_point < point_count;) {
    const double limit = weight_above + std::max(resolution * weight_above, half_row_weight);
    std::size_t end = first_point;
    while (end < point_count && cumulative_weights[end] <= limit) ++end;
    while (end > first_point && end < point_count && get_score(end) == get_score(end - 1)) --end;
    if (end == first_point) {
      while (end < point_count && get_score(end) == get_score(first_point)) ++end;
    }
    const auto run = cumulative_weights.subspan(first_point, end - first_point);
    const auto median = std::ranges::lower_bound(run, std::midpoint(weight_above, run.back()));
    sketch.scores.push_back(get_score(first_point + (median - run.begin())));
    sketch.cumulative_weights.push_back(weight_above = run.back());
    first_point = end;
  }
  return sketch;
}

QuantileSketch CompressPoints(const QuantileSketch& sketch, double resolution) {
  return CompressPoints([&](std::size_t i) { return sketch.scores[i]; }, sketch.cumulative_weights,
                        sketch.effective_row_count, resolution);
}

// Non-negative floats sort like their bit patterns, so one integer key holds a score and its
// weight.
std::uint64_t PackSortKey(float score, float weight) {
  return std::uint64_t{std::bit_cast<std::uint32_t>(std::abs(score))} << 32U |
         std::bit_cast<std::uint32_t>(weight);
}

float UnpackFloat(std::uint64_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

QuantileSketch BuildBlockSketch(std::span<const float> scores, std::span<const float> weights,
                                double resolution) {
  std::vector<std::uint64_t> keys(scores.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    keys[i] = PackSortKey(scores[i], weights.empty() ? 1 : weights[i]);
  }
  hwy::Sorter()(keys.data(), keys.size(), hwy::SortDescending());

  std::vector<double> cumulative_weights(keys.size());
  double total_weight = 0;
  double sum_of_squares = 0;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const double weight = UnpackFloat(keys[i]);
    cumulative_weights[i] = total_weight += weight;
    sum_of_squares += weight * weight;
  }
  return CompressPoints([&](std::size_t i) { return UnpackFloat(keys[i] >> 32U); },
                        cumulative_weights,
                        std::max(1.0, total_weight * total_weight / sum_of_squares), resolution);
}

double SumSquaredWeights(const QuantileSketch& sketch, double decay_factor) {
  return sketch.scores.empty()
             ? 0
             : std::pow(decay_factor * sketch.total_weight(), 2) / sketch.effective_row_count;
}

QuantileSketch InterleaveSketches(const QuantileSketch& older, double decay_factor,
                                  const QuantileSketch& newer) {
  const std::size_t older_point_count = decay_factor > 0 ? older.scores.size() : 0;
  QuantileSketch merged;
  for (std::size_t i = 0, j = 0; i < older_point_count || j < newer.scores.size();) {
    const bool is_older_next =
        j == newer.scores.size() || (i < older_point_count && older.scores[i] >= newer.scores[j]);
    merged.scores.push_back(is_older_next ? older.scores[i++] : newer.scores[j++]);
    merged.cumulative_weights.push_back(decay_factor * older.GetTopWeight(i) +
                                        newer.GetTopWeight(j));
  }
  const double sum_of_squares =
      SumSquaredWeights(older, decay_factor) + SumSquaredWeights(newer, 1);
  merged.effective_row_count =
      sum_of_squares > 0
          ? std::max(1.0, merged.total_weight() * merged.total_weight() / sum_of_squares)
          : 1;
  return merged;
}

QuantileSketch MergeIntermediateSketches(const QuantileSketch& first,
                                         const QuantileSketch& second) {
  return CompressPoints(InterleaveSketches(first, 1, second), kIntermediateResolution);
}

QuantileSketch AllReduceSketch(const QuantileSketch& local_sketch,
                               const Communicator& communicator) {
  const auto scores = communicator.AllGather(local_sketch.scores);
  const auto cumulative_weights = communicator.AllGather(local_sketch.cumulative_weights);
  const std::vector<double> row_counts =
      communicator.AllGatherFlat(std::vector{local_sketch.effective_row_count});
  QuantileSketch merged{.scores = scores[0],
                        .cumulative_weights = cumulative_weights[0],
                        .effective_row_count = row_counts[0]};
  for (std::size_t rank = 1; rank < communicator.size(); ++rank) {
    merged = MergeIntermediateSketches(merged, {.scores = scores[rank],
                                                .cumulative_weights = cumulative_weights[rank],
                                                .effective_row_count = row_counts[rank]});
  }
  return merged;
}

}  // namespace

std::size_t QuantileSketch::FindPointAtFraction(double fraction) const {
  const std::size_t point =
      std::ranges::lower_bound(cumulative_weights, fraction * total_weight()) -
      cumulative_weights.begin();
  return std::min(point, cumulative_weights.size() - 1);
}

// The trimmed weight is rounded to a row boundary, so that a fractional remainder of an outlier row
// cannot become the top score.
QuantileSketch TrimTopScores(const QuantileSketch& sketch, double fraction) {
  if (fraction == 0) return sketch;
  const double row_weight = sketch.total_weight() / sketch.effective_row_count;
  const double target_weight = std::round(fraction * sketch.effective_row_count) * row_weight;
  const std::size_t first_point = std::min<std::size_t>(
      std::ranges::upper_bound(sketch.cumulative_weights, target_weight + row_weight / 2) -
          sketch.cumulative_weights.begin(),
      sketch.scores.size() - 1);
  const double trimmed_weight = std::max(sketch.GetTopWeight(first_point), target_weight);
  QuantileSketch result{.effective_row_count =
                            std::max(1.0, (sketch.total_weight() - trimmed_weight) / row_weight)};
  for (std::size_t i = first_point; i < sketch.scores.size(); ++i) {
    result.scores.push_back(sketch.scores[i]);
    result.cumulative_weights.push_back(sketch.cumulative_weights[i] - trimmed_weight);
  }
  return result;
}

QuantileSketch BuildSketch(std::span<const float> scores, std::span<const float> weights,
                           double trim_fraction, const Communicator& communicator) {
  if (communicator.size() == 1 && scores.size() <= kRowsPerBlock && trim_fraction == 0) {
    return BuildBlockSketch(scores, weights, kResolution);
  }
  QuantileSketch intermediate;
  for (std::size_t first_row = 0; first_row < scores.size(); first_row += kRowsPerBlock) {
    const std::size_t row_count = std::min(kRowsPerBlock, scores.size() - first_row);
    const QuantileSketch block = BuildBlockSketch(
        scores.subspan(first_row, row_count),
        weights.empty() ? weights : weights.subspan(first_row, row_count), kIntermediateResolution);
    intermediate = MergeIntermediateSketches(intermediate, block);
  }
  return CompressPoints(TrimTopScores(AllReduceSketch(intermediate, communicator), trim_fraction),
                        kResolution);
}

QuantileSketch MergeSketches(const QuantileSketch& older, double decay_factor,
                             const QuantileSketch& newer) {
  return CompressPoints(InterleaveSketches(older, decay_factor, newer), kResolution);
}

}  // namespace som
