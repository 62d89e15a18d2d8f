#pragma once

#include <cstdint>

#include "core/base/metric.h"
#include "core/search/query_batch.h"
#include "core/simd/packed_matrix.h"

namespace som {

// Searches the rows of `batch` selected by `row_mask` by computing every distance. Supports all
// metrics and missing values.
void SearchBruteForce(const PackedMatrix& cells, Metric metric, const QueryBatch& batch,
                      std::uint64_t row_mask = kAllRowsMask);

}  // namespace som
