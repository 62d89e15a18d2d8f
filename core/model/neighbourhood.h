#pragma once

#include <cstdint>
#include <span>

#include "core/base/grid.h"
#include "core/base/matrix.h"

namespace som {

enum class NeighbourhoodShape : std::uint8_t { kGaussian, kCutGaussian, kBubble };

// The kernel that weights the update of the cells around a BMU. With `sigma` 0, only the BMU is
// updated.
struct Neighbourhood {
  NeighbourhoodShape shape = NeighbourhoodShape::kGaussian;
  double sigma = 0;
};

// Replaces each row of `cell_values` (one per cell) with the neighbourhood-weighted sum of all
// rows. Takes O(cell count * neighbourhood diameter) for any shape.
void SmoothOverNeighbourhood(const Grid& grid, Neighbourhood neighbourhood, Matrix& cell_values);

// Sets `weights[cell]` to `learning_rate` times the neighbourhood kernel centered on `bmu`.
void ComputeUpdateWeights(const Grid& grid, Neighbourhood neighbourhood, int bmu,
                          double learning_rate, std::span<float> weights);

}  // namespace som
