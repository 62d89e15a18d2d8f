#pragma once

#include <cstddef>

#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/search/index.h"
#include "core/search/lower_bound_filter.h"
#include "core/search/quantized_search.h"

namespace som {

// The data structures that prune cells before exact distances are computed. The plan affects speed
// only, never results.
struct SearchPlan {
  PruningConfig pruning_config;
  QuantizedCodebook quantized_codebook;  // Used first, unless empty.
  LowerBoundFilter filter;
};

inline constexpr std::size_t kMaxProbeRows = 24;

// Returns the plan with the lowest estimated cost. Evaluates the quantized search and prefixes of
// `axes` on `probes`: at most kMaxProbeRows representative rows of the `expected_row_count` rows to
// be searched. More axes cost more per cell but prune more cells.
SearchPlan ChooseSearchPlan(const Matrix& cells, std::size_t map_width, Metric metric,
                            const Matrix& axes, const Matrix& probes,
                            std::size_t expected_row_count);

// As above, with the principal axes of `cells`, and synthetic probes at `typical_distance` from a
// cell.
SearchPlan ChooseSearchPlan(const Matrix& cells, std::size_t map_width, Metric metric,
                            double typical_distance);

SearchPlan MakeSearchPlan(const Matrix& cells, const PruningConfig& config);

}  // namespace som
