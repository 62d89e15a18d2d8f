#include "core/base/grid.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/base/limits.h"
#include "core/util/status.h"

namespace som {
namespace {

double ComputeAxisDistance(double a, double b, double length, bool is_periodic) {
  const double distance = std::abs(a - b);
  return is_periodic ? std::min(distance, length - distance) : distance;
}

// Returns the distance between cells `a` and `b` per axis: in cells along x, in rows along y.
Point ComputeAxisDistances(const Grid& grid, int a, int b) {
  const int ay = a / grid.width;
  const int by = b / grid.width;
  return {.x = ComputeAxisDistance(a % grid.width + grid.row_shift(ay),
                                   b % grid.width + grid.row_shift(by), grid.width, grid.wrap_x),
          .y = ComputeAxisDistance(ay, by, grid.height, grid.wrap_y)};
}

}  // namespace

double Grid::row_pitch() const { return lattice == Lattice::kHex ? std::numbers::sqrt3 / 2 : 1.0; }

Point Grid::GetPosition(int cell) const {
  const int y = cell / width;
  return {.x = cell % width + row_shift(y), .y = y * row_pitch()};
}

double Grid::ComputeDistance(int a, int b) const {
  const Point delta = ComputeAxisDistances(*this, a, b);
  return std::hypot(delta.x, delta.y * row_pitch());
}

bool Grid::AreAdjacent(int a, int b) const {
  const Point delta = ComputeAxisDistances(*this, a, b);
  return std::max(delta.x, delta.y) <= 1;
}

std::vector<int> Grid::GetNeighbours(int cell) const {
  std::vector<int> neighbours;
  for (const int dy : {-1, 0, 1}) {
    for (const int dx : {-1, 0, 1}) {
      // At a non-wrapping edge, the modulo yields either a distant cell, which fails the distance
      // test, or a duplicate.
      const int x = (cell % width + dx + width) % width;
      const int y = (cell / width + dy + height) % height;
      const int other = y * width + x;
      if (std::abs(ComputeDistance(cell, other) - 1) < 1e-9) neighbours.push_back(other);
    }
  }
  std::ranges::sort(neighbours);
  neighbours.erase(std::ranges::unique(neighbours).begin(), neighbours.end());
  return neighbours;
}

absl::Status ValidateGridSize(std::int64_t width, std::int64_t height) {
  if (width >= 1 && height >= 1 && std::cmp_less_equal(width, kMaxCells / height)) {
    return absl::OkStatus();
  }
  return InvalidArgumentErrorf(
      "grid {}x{}: width and height must be >= 1, and width * height must be <= {}", width, height,
      kMaxCells);
}

absl::Status ValidateGrid(const Grid& grid, std::size_t feature_count) {
  SOM_RETURN_IF_ERROR(ValidateGridSize(grid.width, grid.height));
  if (grid.cell_count() * feature_count > kMaxCodebookValues) {
    return InvalidArgumentErrorf(
        "grid {}x{} with {} features: width * height * feature count must be <= {}", grid.width,
        grid.height, feature_count, kMaxCodebookValues);
  }
  if (grid.lattice == Lattice::kHex && grid.wrap_y && grid.height % 2 == 1) {
    return InvalidArgumentErrorf(
        "grid {}x{}: wrap_y on a hexagonal lattice requires an even height; "
        "use an even height, or disable wrap_y",
        grid.width, grid.height);
  }
  return absl::OkStatus();
}

}  // namespace som
