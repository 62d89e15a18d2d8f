#include "core/model/neighbourhood.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <vector>

#include "core/base/parallel.h"
#include "core/simd/vector_ops.h"

namespace som {
namespace {

// Every kernel is the product of a weight along x and a weight along y. The truncated shapes
// restrict it to a disk.
class SeparableKernel {
 public:
  explicit SeparableKernel(Neighbourhood neighbourhood)
      : shape_(neighbourhood.shape), sigma_(neighbourhood.sigma) {}

  float ComputeWeight(double distance) const {
    if (shape_ == NeighbourhoodShape::kBubble || distance == 0) return 1;
    return static_cast<float>(std::exp(-distance * distance / (2 * sigma_ * sigma_)));
  }

  // Returns the support radius along one axis at `distance` along the other, or a negative value if
  // `distance` is outside the support.
  double ComputeRadius(double distance = 0) const {
    // Beyond this a Gaussian is below 1e-15, and products of two weights approach denormals.
    if (shape_ == NeighbourhoodShape::kGaussian) return 8.3 * sigma_;
    const double squared_radius = sigma_ * sigma_ * (1 + 1e-12) - distance * distance;
    return squared_radius < 0 ? -1 : std::sqrt(squared_radius);
  }

 private:
  NeighbourhoodShape shape_;
  double sigma_;
};

// One filter tap along an axis of the grid.
struct Tap {
  int offset = 0;
  double distance = 0;
  float weight = 0;
};

struct Axis {
  int length = 1;
  bool is_periodic = false;
  double pitch = 1;

  // Returns the coordinate `from + offset`, or -1 if it is outside the grid.
  int ApplyOffset(int from, int offset) const {
    const int to = from + offset;
    if (to >= 0 && to < length) return to;
    return is_periodic ? (to + length) % length : -1;
  }

  // Returns the taps within the kernel's support, nearest first, for a line of cells offset by
  // `shift`. On a wrapping axis each cell gets one tap, at its shortest distance.
  std::vector<Tap> MakeTaps(const SeparableKernel& kernel, double shift) const {
    const int max_tap_count = is_periodic ? length : 2 * length;
    const int direction = shift > 0 ? -1 : 1;
    std::vector<Tap> taps;
    taps.reserve(static_cast<std::size_t>(
        std::min<double>(max_tap_count, 2 * kernel.ComputeRadius() / pitch + 2)));
    for (int i = 0; i < max_tap_count; ++i) {
      const int offset = direction * (i % 2 == 1 ? (i + 1) / 2 : -i / 2);
      const double distance = std::abs(offset + shift) * pitch;
      if (distance > kernel.ComputeRadius()) break;
      const bool is_symmetric = i > 0 && distance == taps.back().distance;
      taps.push_back(
          {.offset = offset,
           .distance = distance,
           .weight = is_symmetric ? taps.back().weight : kernel.ComputeWeight(distance)});
    }
    return taps;
  }
};

// The translation-invariant taps from a cell to its neighbourhood.
class Stencil {
 public:
  Stencil(const Grid& grid, Neighbourhood neighbourhood)
      : kernel(neighbourhood),
        x{.length = grid.width, .is_periodic = grid.wrap_x},
        y{.length = grid.height, .is_periodic = grid.wrap_y, .pitch = grid.row_pitch()},
        y_taps(y.MakeTaps(kernel, 0)),
        grid_(grid) {
    x_taps_[1] = x.MakeTaps(kernel, 0);
    if (grid.lattice == Lattice::kHex) {
      x_taps_[0] = x.MakeTaps(kernel, -0.5);
      x_taps_[2] = x.MakeTaps(kernel, 0.5);
    }
  }

  bool IsAligned(int from_y, int to_y) const { return GetRelativeShift(from_y, to_y) == 0; }
  std::span<const Tap> GetXTaps(int from_y, int to_y) const {
    return x_taps_[static_cast<std::size_t>(1 + 2 * GetRelativeShift(from_y, to_y))];
  }

  const SeparableKernel kernel;
  const Axis x;
  const Axis y;
  const std::vector<Tap> y_taps;

 private:
  double GetRelativeShift(int from_y, int to_y) const {
    return grid_.row_shift(to_y) - grid_.row_shift(from_y);
  }

  Grid grid_;
  std::array<std::vector<Tap>, 3> x_taps_;
};

// Adds `line`, shifted and weighted by `tap`, to `output`.
void AddShiftedLine(const Axis& axis, const Tap& tap, std::span<const float> line, float* output) {
  const std::size_t shifted_count = std::abs(tap.offset) * (line.size() / axis.length);
  const std::size_t remaining_count = line.size() - shifted_count;
  if (tap.offset >= 0) {
    AddScaledVector(tap.weight, line.first(remaining_count), output + shifted_count);
    if (axis.is_periodic) AddScaledVector(tap.weight, line.last(shifted_count), output);
  } else {
    AddScaledVector(tap.weight, line.last(remaining_count), output);
    if (axis.is_periodic)
      AddScaledVector(tap.weight, line.first(shifted_count), output + remaining_count);
  }
}

// `lines` has one row per line of cells. Each line is blurred along x and added to the surrounding
// lines, farthest first: a disk widens toward its center, so taps are only ever added to the blur.
Matrix SmoothLines(const Stencil& stencil, const Matrix& lines) {
  Matrix smoothed(lines.row_count(), lines.width());
  Matrix blurred(2, lines.width());  // Row 0 for aligned target lines, row 1 for offset ones.
  for (int from = 0; from < stencil.y.length; ++from) {
    std::ranges::fill(blurred.values(), 0.0F);
    std::array<std::size_t, 2> applied_tap_counts{};
    for (const Tap& y_tap : std::views::reverse(stencil.y_taps)) {
      const int to = stencil.y.ApplyOffset(from, y_tap.offset);
      if (to < 0) continue;
      const std::size_t alignment = stencil.IsAligned(from, to) ? 0 : 1;
      const double radius = stencil.kernel.ComputeRadius(y_tap.distance);
      for (const Tap& tap : stencil.GetXTaps(from, to).subspan(applied_tap_counts[alignment])) {
        if (tap.distance > radius) break;
        AddShiftedLine(stencil.x, tap, lines[from], blurred[alignment].data());
        ++applied_tap_counts[alignment];
      }
      AddScaledVector(y_tap.weight, blurred[alignment], smoothed[to].data());
    }
  }
  return smoothed;
}

}  // namespace

void SmoothOverNeighbourhood(const Grid& grid, Neighbourhood neighbourhood, Matrix& cell_values) {
  if (neighbourhood.sigma == 0) return;
  // A few long lines are much cheaper than many short ones, so a tall rectangular grid is
  // transposed.
  const bool is_transposed = grid.lattice == Lattice::kRect && grid.height > grid.width;
  const Grid oriented_grid =
      is_transposed ? Grid{grid.height, grid.width, grid.lattice, grid.wrap_y, grid.wrap_x} : grid;
  const auto to_oriented_index = [&](std::size_t cell) {
    return is_transposed ? cell % grid.width * grid.height + cell / grid.width : cell;
  };
  const Stencil stencil(oriented_grid, neighbourhood);
  // Process one strip of columns at a time, so that the working set fits in cache.
  constexpr std::size_t kStripWidth = 16;
  const std::size_t strip_count = (cell_values.width() + kStripWidth - 1) / kStripWidth;
  const std::size_t tap_count = stencil.y_taps.size() + stencil.GetXTaps(0, 0).size();
  ParallelFor(strip_count, grid.cell_count() * tap_count, [&](std::size_t begin, std::size_t end) {
    for (std::size_t first_column = begin * kStripWidth; first_column < end * kStripWidth;
         first_column += kStripWidth) {
      const std::size_t width = std::min(kStripWidth, cell_values.width() - first_column);
      Matrix lines;
      lines.Reshape(oriented_grid.height, oriented_grid.width * width);
      for (std::size_t cell = 0; cell < grid.cell_count(); ++cell) {
        std::copy_n(&cell_values[cell][first_column], width,
                    &lines.values()[to_oriented_index(cell) * width]);
      }
      lines = SmoothLines(stencil, lines);
      for (std::size_t cell = 0; cell < grid.cell_count(); ++cell) {
        std::copy_n(&lines.values()[to_oriented_index(cell) * width], width,
                    &cell_values[cell][first_column]);
      }
    }
  });
}

void ComputeUpdateWeights(const Grid& grid, Neighbourhood neighbourhood, int bmu,
                          double learning_rate, std::span<float> weights) {
  std::ranges::fill(weights, 0.0F);
  const Stencil stencil(grid, neighbourhood);
  const int from_x = bmu % grid.width;
  const int from_y = bmu / grid.width;
  for (const Tap& y_tap : stencil.y_taps) {
    const int y = stencil.y.ApplyOffset(from_y, y_tap.offset);
    if (y < 0) continue;
    const double radius = stencil.kernel.ComputeRadius(y_tap.distance);
    const float y_weight = static_cast<float>(learning_rate) * y_tap.weight;
    for (const Tap& tap : stencil.GetXTaps(from_y, y)) {
      if (tap.distance > radius) break;
      if (const int x = stencil.x.ApplyOffset(from_x, tap.offset); x >= 0) {
        weights[y * grid.width + x] = y_weight * tap.weight;
      }
    }
  }
}

}  // namespace som
