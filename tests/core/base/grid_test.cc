#include "core/base/grid.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(GridTest, InteriorHexCellHasSixNeighboursAtUnitDistance) {
  for (const auto& [width, height] : {std::pair{11, 7}, {7, 11}, {4, 4}}) {
    const Grid grid{.width = width, .height = height, .lattice = Lattice::kHex};
    for (int y = 1; y + 1 < height; ++y) {
      for (int x = 1; x + 1 < width; ++x) {
        const Point center = grid.GetPosition(y * width + x);
        ASSERT_EQ(grid.GetNeighbours(y * width + x).size(), 6);
        for (const int other : grid.GetNeighbours(y * width + x)) {
          const Point point = grid.GetPosition(other);
          EXPECT_NEAR(std::hypot(point.x - center.x, point.y - center.y), 1, 1e-12);
        }
      }
    }
    EXPECT_THAT(grid.GetNeighbours(width + 1),
                ElementsAre(1, 2, width, width + 2, 2 * width + 1, 2 * width + 2));
  }
}

TEST(GridTest, HexCellsAreAdjacentOnlyWithinUnitDistance) {
  for (const bool is_periodic : {false, true}) {
    const Grid grid{5, 6, Lattice::kHex, is_periodic, is_periodic};
    for (int a = 0; a < 30; ++a) {
      for (int b = 0; b < 30; ++b) {
        EXPECT_EQ(grid.AreAdjacent(a, b), grid.ComputeDistance(a, b) < 1.01);
      }
    }
  }
}

}  // namespace
}  // namespace som
