#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace som {

enum class Metric : std::uint8_t { kEuclidean, kCosine, kManhattan };

// Returns the distance from a scaled `row`, which may have missing values (NaN), to `cell`. This is
// the reference definition, in double precision; use `Index` for bulk searches.
double ComputeDistance(Metric metric, std::span<const float> row, std::span<const float> cell);

// Converts a sum of squared differences to the Euclidean or cosine distance. For unit vectors, 1 -
// cosine equals `squared_sum` / 2.
inline float SquaredSumToDistance(Metric metric, float squared_sum) {
  return metric == Metric::kCosine ? squared_sum / 2 : std::sqrt(squared_sum);
}

// Scales the non-missing `values` to unit norm. Returns false if they are all zero.
bool NormalizeVector(std::span<float> values);

// Replaces the missing values of `row` with those of `source`. Under the cosine metric both are
// unit vectors, and so is the result.
void FillMissingValues(Metric metric, std::span<const float> source, std::span<float> row);

}  // namespace som
