#include "core/base/metric.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace som {

double ComputeDistance(Metric metric, std::span<const float> row, std::span<const float> cell) {
  double present_count = 0;
  double squared_sum = 0;
  double absolute_sum = 0;
  double dot = 0;
  double row_squared_norm = 0;
  double cell_squared_norm = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const double x = row[i];
    const double w = cell[i];
    if (std::isnan(x)) continue;
    present_count += 1;
    squared_sum += (x - w) * (x - w);
    absolute_sum += std::abs(x - w);
    dot += x * w;
    row_squared_norm += x * x;
    cell_squared_norm += w * w;
  }
  const double missing_correction = static_cast<double>(row.size()) / present_count;
  switch (metric) {
    case Metric::kEuclidean:
      return std::sqrt(squared_sum * missing_correction);
    case Metric::kManhattan:
      return absolute_sum * missing_correction;
    case Metric::kCosine:
      return dot == 0 ? 1
                      : std::max(0.0, 1 - dot / std::sqrt(row_squared_norm * cell_squared_norm));
  }
  std::unreachable();
}

bool NormalizeVector(std::span<float> values) {
  double squared_sum = 0;
  for (const double value : values) squared_sum += std::isnan(value) ? 0 : value * value;
  if (squared_sum == 0) return false;
  const double factor = 1 / std::sqrt(squared_sum);
  for (float& value : values) value = static_cast<float>(value * factor);
  return true;
}

void FillMissingValues(Metric metric, std::span<const float> source, std::span<float> row) {
  float factor = 1;
  if (metric == Metric::kCosine) {
    double filled_squares = 0;
    for (std::size_t i = 0; i < row.size(); ++i)
      filled_squares += std::isnan(row[i]) ? source[i] * source[i] : 0;
    factor = static_cast<float>(std::sqrt(std::max(0.0, 1 - filled_squares)));
  }
  for (std::size_t i = 0; i < row.size(); ++i)
    row[i] = std::isnan(row[i]) ? source[i] : factor * row[i];
}

}  // namespace som
