#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/model.h"
#include "core/search/index.h"

namespace som {

inline constexpr std::int32_t kNoCell = -1;

struct LookupOptions {
  std::size_t k = 1;
  double max_distance = std::numeric_limits<double>::infinity();
};

// The k best cells of each row, best first. A failed row has kNoCell and NaN. A cell beyond
// `max_distance` is reported as kNoCell with its actual distance.
struct BmuResults {
  std::vector<std::int32_t> cells;
  std::vector<double> distances;  // Finite, unless the row failed.
  std::vector<RowError> errors;
};

// Builds the search index for the cells of `model`, which must outlive it.
Index BuildIndex(const Model& model);

// `options` must be valid.
BmuResults SearchBmus(const Index& index, const EncodedRows& rows,
                      const LookupOptions& options = {});

// Returns the cosine distance for an angle of `degrees`, in [0, 180]. Requires the cosine metric.
absl::StatusOr<double> ConvertAngleToDistance(const Model& model, double degrees);

}  // namespace som
