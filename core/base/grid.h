#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"

namespace som {

enum class Lattice : std::uint8_t { kRect, kHex };

struct Point {
  double x = 0;
  double y = 0;
};

// The geometry of a map. Cell indices are row-major, and neighbours are at distance 1.
struct Grid {
  int width = 1;
  int height = 1;
  Lattice lattice = Lattice::kRect;
  bool wrap_x = false;
  bool wrap_y = false;

  std::size_t cell_count() const { return static_cast<std::size_t>(width) * height; }
  // The vertical distance between adjacent rows of cells.
  double row_pitch() const;
  // The horizontal offset of row `y`.
  double row_shift(int y) const { return lattice == Lattice::kHex && y % 2 == 1 ? 0.5 : 0.0; }

  Point GetPosition(int cell) const;
  // Euclidean distance on the lattice; the shortest one if the grid wraps.
  double ComputeDistance(int a, int b) const;
  // Returns true if cells `a` and `b` share an edge or a corner.
  bool AreAdjacent(int a, int b) const;
  // Returns the cells at distance 1 from `cell`, in ascending order.
  std::vector<int> GetNeighbours(int cell) const;

  bool operator==(const Grid&) const = default;
};

absl::Status ValidateGridSize(std::int64_t width, std::int64_t height);
// Validates the grid size, the codebook size for `feature_count` features, and the wrapping.
absl::Status ValidateGrid(const Grid& grid, std::size_t feature_count);

}  // namespace som
