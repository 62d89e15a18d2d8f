#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/grid.h"
#include "core/model/model.h"
#include "core/visualization/color_map.h"
#include "core/visualization/view_values.h"

namespace som {

// A renderer-independent description of a plot. All strings are escaped with
// EscapeUnprintable.

struct Heading {
  std::string title;
  std::string subtitle;
};

// One cell, or a block of cells if the grid exceeds the TileLimits.
struct Tile {
  Color color;
  std::string annotation;  // Short text drawn on the tile if it fits.
  std::string tooltip;     // The full value.
};

// The tick labels of a color bar.
struct ColorBar {
  std::string low;
  std::string middle;
  std::string high;
};

struct LegendEntry {
  std::optional<Color> color;
  std::string annotation;
  std::string text;
  // The category's most central tile. Shows `annotation` if tiles are too small to annotate each.
  std::optional<int> anchor_tile;
};

struct Figure {
  Heading heading;
  Grid grid;  // The grid of `tiles`, not of the model.
  std::vector<Tile> tiles;
  std::optional<ColorBar> color_bar;
  std::vector<LegendEntry> legend;
  std::string footnote;  // How tiles aggregate cells; empty if each tile is one cell.
};

// The maximum grid size of a figure, in tiles.
struct TileLimits {
  int max_width = 0;
  int max_height = 0;
};

Heading MakeHeading(std::string_view model_name, const ViewRequest& request);

// `values` is the result of ComputeViewValues for `request`, whose view must not be kTrainingCurve.
Figure MakeFigure(const Model& model, std::string_view model_name, const ViewRequest& request,
                  std::span<const double> values, TileLimits limits);

}  // namespace som
