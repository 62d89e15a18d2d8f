#include "core/inference/bmu_lookup.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>
#include <utility>

#include "core/base/limits.h"
#include "core/util/status.h"

namespace som {

Index BuildIndex(const Model& model) {
  return {model.cells, static_cast<std::size_t>(model.grid.width), model.metric,
          std::min<double>(model.training.quantization_error, kMaxScaledValue)};
}

BmuResults SearchBmus(const Index& index, const EncodedRows& rows, const LookupOptions& options) {
  const std::size_t k = options.k;
  SearchResult matches = index.Search(rows.rows, {.k = k});
  BmuResults bmus{.cells = std::move(matches.cells),
                  .distances = {matches.distances.begin(), matches.distances.end()},
                  .errors = rows.errors};
  for (const auto& [row, divisor] : rows.downscaled_rows) {
    for (double& distance : std::span(bmus.distances).subspan(row * k, k)) {
      distance = std::min(distance * divisor, std::numeric_limits<double>::max());
    }
  }
  if (std::isfinite(options.max_distance)) {
    for (auto [cell, distance] : std::views::zip(bmus.cells, bmus.distances)) {
      if (distance > options.max_distance) cell = kNoCell;
    }
  }
  for (const RowError& error : rows.errors) {
    std::fill_n(&bmus.cells[error.row * k], k, kNoCell);
    std::fill_n(&bmus.distances[error.row * k], k, std::numeric_limits<double>::quiet_NaN());
  }
  return bmus;
}

absl::StatusOr<double> ConvertAngleToDistance(const Model& model, double degrees) {
  if (model.metric != Metric::kCosine) {
    return FailedPreconditionErrorf(
        "max_angle requires a model with the cosine metric; use max_distance instead");
  }
  if (degrees >= 0 && degrees <= 180) return 1 - std::cos(degrees * std::numbers::pi / 180);
  return InvalidArgumentErrorf("max_angle must be in [0, 180] degrees, got {}", degrees);
}

}  // namespace som
