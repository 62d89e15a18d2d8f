#pragma once

#include <cstdint>
#include <span>

#include "core/base/communicator.h"
#include "core/model/model.h"
#include "core/training/batch_update.h"

namespace som {

// A trained cell is a weighted mean of rows, so rows can be added to it or removed from it later.

// Returns `hits` smoothed by `neighbourhood`, as one column: the total weight of each cell's mean.
Matrix ComputeSmoothedHits(const Grid& grid, Neighbourhood neighbourhood,
                           std::span<const double> hits);

// Returns the norm of the mean of `cell` before normalization for the cosine metric, or 1 for other
// metrics.
double EstimateMeanNorm(const Model& model, std::size_t cell);

// Returns the cells after a batch update in which the existing cells have weight `model.hits` *
// `decay_factor`. A negative weight removes a row. `bmus` has one entry per row of `sample`.
Matrix ComputeUpdatedCells(const Model& model, double decay_factor, const Matrix& rows,
                           const RowSample& sample, std::span<const std::int32_t> bmus,
                           const Communicator& communicator = Communicator::SingleProcess());

}  // namespace som
