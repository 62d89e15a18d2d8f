#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "core/base/matrix.h"

namespace som {

// Returns the codebook of a smooth 2-D manifold, with neighbouring cells about 1 apart.
inline Matrix MakeSmoothCodebook(std::size_t map_width, std::size_t map_height, std::size_t width) {
  Matrix cells(map_width * map_height, width);
  for (std::size_t cell = 0; cell < cells.row_count(); ++cell) {
    const std::size_t grid_row = cell / map_width;
    const auto x = static_cast<float>(cell % map_width);
    const auto y = static_cast<float>(grid_row);
    cells[cell][0] = x;
    cells[cell][1] = y;
    for (std::size_t i = 2; i < width; ++i) cells[cell][i] = std::sin((x + y * i) / (3.0F * i));
  }
  return cells;
}

// Restricts Highway dispatch to the target given as the test parameter.
class SimdTargetTest : public testing::TestWithParam<std::int64_t> {
 public:
  SimdTargetTest() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~SimdTargetTest() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace som
