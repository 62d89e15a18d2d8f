#include "core/model/neighbourhood.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "core/base/grid.h"
#include "core/base/matrix.h"
#include "tests/core/reference_som.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(NeighbourhoodTest, SmoothingAndUpdateWeightsMatchReference) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 engine(seed);
    const auto draw_index = [&](int count) { return static_cast<int>(engine() % count); };
    Grid grid{1 + draw_index(7), 1 + draw_index(7), static_cast<Lattice>(draw_index(2)),
              draw_index(2) == 1, draw_index(2) == 1};
    if (grid.lattice == Lattice::kHex && grid.wrap_y) grid.height += grid.height % 2;
    const Neighbourhood neighbourhood{
        static_cast<NeighbourhoodShape>(draw_index(3)),
        std::array{0.0, 0.01, 0.5, 1.0, 1.5, 2.0, 3.0, 100.0}[draw_index(8)]};
    const Matrix original =
        ToMatrix(MakeRandomTable(seed, grid.cell_count(), std::array{1, 3, 17}[draw_index(3)]));
    Matrix smoothed = original;
    SmoothOverNeighbourhood(grid, neighbourhood, smoothed);

    std::vector<float> update_weights(grid.cell_count());
    for (int cell = 0; std::cmp_less(cell, grid.cell_count()); ++cell) {
      ComputeUpdateWeights(grid, neighbourhood, cell, 0.5, update_weights);
      double expected_sum = 0;
      for (int other = 0; std::cmp_less(other, grid.cell_count()); ++other) {
        const double expected_weight =
            ComputeReferenceUpdateWeight(grid, neighbourhood, cell, other);
        ASSERT_NEAR(update_weights[other], 0.5 * expected_weight, 1e-6) << seed;
        expected_sum += expected_weight * original[other].back();
      }
      ASSERT_NEAR(smoothed[cell].back(), expected_sum, 1e-5) << seed;
    }
  }
}

}  // namespace
}  // namespace som
