#pragma once

// Reference implementations of the algorithms, in double precision.

#include <span>

#include "core/base/matrix.h"
#include "core/model/model.h"
#include "core/model/neighbourhood.h"
#include "core/search/index.h"
#include "tests/core/test_table.h"

namespace som {

double ComputeReferenceDistance(Metric metric, std::span<const double> row,
                                std::span<const double> cell);
double ComputeReferenceUpdateWeight(const Grid& grid, Neighbourhood neighbourhood, int bmu,
                                    int cell);
// Returns the maximum relative distance error of `result` against the true k nearest cells.
double ComputeMaxSearchError(Metric metric, const Matrix& rows, const Matrix& cells,
                             const SearchResult& result);
double ComputeMaxAbsDifference(const Table& a, const Table& b);

// Reference trainers. They use the grid, metric and training configuration of `model`, and start
// from the codebook `cells`. TrainReferenceOnline visits `rows` in order.
Table TrainReferenceBatch(const Model& model, const Table& rows, Table cells);
Table TrainReferenceOnline(const Model& model, const Table& rows, Table cells);

}  // namespace som
