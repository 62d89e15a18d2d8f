#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/communicator.h"

namespace som {

// A weighted sample of scores, compressed to about 1,000 points. The highest scores are stored
// exactly; the weight above any other score has a relative error of about 1%.
struct QuantileSketch {
  std::vector<float> scores;               // Non-negative, in descending order.
  std::vector<double> cumulative_weights;  // Per score: the weight at or above it.
  double effective_row_count = 0;          // Kish's effective sample size.

  double total_weight() const { return cumulative_weights.empty() ? 0 : cumulative_weights.back(); }
  double point_weight(std::size_t point) const {
    return cumulative_weights[point] - GetTopWeight(point);
  }
  double GetTopWeight(std::size_t point_count) const {
    return point_count == 0 ? 0 : cumulative_weights[point_count - 1];
  }

  // Returns the number of points >= each of `queries`. The sketch must not be empty. The binary
  // searches are branchless and interleaved to hide memory latency.
  template <std::size_t N>
  std::array<std::uint32_t, N> CountPointsAtOrAbove(const std::array<float, N>& queries) const {
    std::array<std::uint32_t, N> indices{};
    for (std::uint32_t size = scores.size(); size > 1; size -= size / 2) {
      for (std::size_t i = 0; i < N; ++i) {
        indices[i] +=
            size / 2 * static_cast<std::uint32_t>(scores[indices[i] + size / 2] >= queries[i]);
      }
    }
    for (std::size_t i = 0; i < N; ++i) indices[i] += scores[indices[i]] >= queries[i] ? 1 : 0;
    return indices;
  }
  std::size_t CountPointsAtOrAbove(float score) const {
    return CountPointsAtOrAbove(std::array{score}).front();
  }

  // Returns the first point with at least `fraction` of the weight at or above it, or else the
  // last.
  std::size_t FindPointAtFraction(double fraction) const;

  bool operator==(const QuantileSketch&) const = default;
};

// Removes the highest-scoring `fraction` of the weight. Requires `fraction` < 0.5.
QuantileSketch TrimTopScores(const QuantileSketch& sketch, double fraction);

// Sketches the `scores` of all ranks without their top `trim_fraction`, at the same resolution as
// if those were absent. `weights` has one positive entry per score, or is empty for unit weights.
QuantileSketch BuildSketch(std::span<const float> scores, std::span<const float> weights,
                           double trim_fraction = 0,
                           const Communicator& communicator = Communicator::SingleProcess());

// Merges two sketches, multiplying the weights of `older` by `decay_factor`.
QuantileSketch MergeSketches(const QuantileSketch& older, double decay_factor,
                             const QuantileSketch& newer);

}  // namespace som
