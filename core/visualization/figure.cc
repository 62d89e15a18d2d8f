#include "core/visualization/figure.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/util/text.h"
#include "core/visualization/text_format.h"

namespace som {
namespace {

constexpr std::size_t kMaxLegendEntries = 20;

// A view's values, one per tile.
struct TiledValues {
  Grid grid;
  std::vector<double> values;
};

double ComputeBlockMean(std::span<double> values) {
  return std::ranges::fold_left(values, 0.0,
                                [&](double sum, double v) { return sum + v / values.size(); });
}

double ComputeBlockMode(std::span<double> values) {
  std::ranges::sort(values);
  return std::ranges::max(values | std::views::chunk_by(std::equal_to()), {}, std::ranges::size)
      .front();
}

int DivideRoundingUp(int a, int b) { return (a + b - 1) / b; }

TiledValues DownsampleValues(const Grid& grid, std::span<const double> values, int block_size,
                             double (*aggregate)(std::span<double>)) {
  TiledValues tiled{.grid = {.width = DivideRoundingUp(grid.width, block_size),
                             .height = DivideRoundingUp(grid.height, block_size),
                             .lattice = grid.lattice}};
  std::vector<std::vector<double>> blocks(tiled.grid.cell_count());
  for (const auto [cell, value] : std::views::enumerate(values)) {
    if (std::isnan(value)) continue;
    blocks[cell / grid.width / block_size * tiled.grid.width + cell % grid.width / block_size]
        .push_back(value);
  }
  for (auto& block_values : blocks) {
    tiled.values.push_back(block_values.empty() ? kNoValue : aggregate(block_values));
  }
  return tiled;
}

// Maps values to the axis along which colors are evenly spaced, and back. That axis is the encoded
// one for the plane of a log-transformed feature.
struct ColorAxis {
  double ToPosition(double value) const {
    return log_feature ? encoder.EncodeValue(*log_feature, value) : value;
  }
  double ToValue(double position) const {
    return log_feature ? encoder.DecodeValue(*log_feature, position) : position;
  }

  FeatureEncoder encoder;
  std::optional<std::size_t> log_feature;
};

// The range of the color map, on the ColorAxis. Outliers are clipped, because they would compress
// all other values into a few colors.
struct ColorRange {
  explicit ColorRange(std::span<const double> values) {
    std::vector<double> sorted(
        std::from_range, values | std::views::filter([](double v) { return !std::isnan(v); }));
    if (sorted.empty()) return;
    std::ranges::sort(sorted);
    const double percentile_5 = sorted[sorted.size() / 20];
    const double percentile_95 = sorted[sorted.size() - 1 - sorted.size() / 20];
    const double spread = percentile_95 - percentile_5;
    is_low_clipped = spread > 0 && sorted.front() < percentile_5 - 3 * spread;
    is_high_clipped = spread > 0 && sorted.back() > percentile_95 + 3 * spread;
    low = is_low_clipped ? percentile_5 - spread / 2 : sorted.front();
    high = is_high_clipped ? percentile_95 + spread / 2 : sorted.back();
  }

  double NormalizeValue(double value) const {
    return high > low ? (value - low) / (high - low) : 0.5;
  }

  double low = 0;
  double high = 0;
  bool is_low_clipped = false;
  bool is_high_clipped = false;
};

void ApplySequentialColors(View view, const ColorAxis& axis, std::vector<double> positions,
                           Figure& figure) {
  const bool is_count_view = view == View::kHits || view == View::kLiveHits;
  if (is_count_view) std::ranges::replace(positions, 0.0, kNoValue);
  if (std::ranges::all_of(positions, [](double position) { return std::isnan(position); })) return;
  const ColorRange range(positions);
  const double spread = axis.ToValue(range.high) - axis.ToValue(range.low);
  const auto format_value = [&](double position) {
    return FormatDisplayNumber(axis.ToValue(position), spread);
  };
  for (const auto [position, tile] : std::views::zip(positions, figure.tiles)) {
    if (std::isnan(position)) continue;
    tile = {.color = GetSequentialColor(range.NormalizeValue(position)),
            .tooltip = format_value(position)};
    if (is_count_view) tile.annotation = tile.tooltip;
  }
  if (range.low == range.high) {
    figure.legend.push_back({.color = GetSequentialColor(0.5), .text = format_value(range.low)});
    return;
  }
  figure.color_bar = {.low = (range.is_low_clipped ? "≤ " : "") + format_value(range.low),
                      .middle = format_value(std::midpoint(range.low, range.high)),
                      .high = (range.is_high_clipped ? "≥ " : "") + format_value(range.high)};
}

// Returns the element of `tiles` nearest to their centroid.
int FindCentralTile(const Grid& grid, std::span<const int> tiles) {
  Point centroid;
  for (const int tile : tiles) {
    centroid.x += grid.GetPosition(tile).x / tiles.size();
    centroid.y += grid.GetPosition(tile).y / tiles.size();
  }
  return std::ranges::min(tiles, {}, [&](int tile) {
    return std::hypot(grid.GetPosition(tile).x - centroid.x, grid.GetPosition(tile).y - centroid.y);
  });
}

struct Category {
  std::size_t index = 0;
  std::vector<int> tiles;
};

// Returns the categories sorted by index.
std::vector<Category> GroupTilesByCategory(std::span<const double> values) {
  std::map<std::size_t, std::vector<int>> tiles_by_index;
  for (const auto [tile, value] : std::views::enumerate(values)) {
    if (!std::isnan(value)) tiles_by_index[static_cast<std::size_t>(value)].push_back(tile);
  }
  std::vector<Category> categories;
  categories.reserve(tiles_by_index.size());
  for (auto& [index, category_tiles] : tiles_by_index) {
    categories.push_back({index, std::move(category_tiles)});
  }
  return categories;
}

// Moves the kMaxLegendEntries largest categories to the front, sorted by index, so that a truncated
// legend lists those.
void MoveLargestToFront(std::span<Category> categories) {
  std::ranges::stable_sort(categories, std::greater(),
                           [](const Category& c) { return c.tiles.size(); });
  std::ranges::sort(categories | std::views::take(kMaxLegendEntries), {}, &Category::index);
}

// Returns the name of each value of a label view or a categorical plane, and none for other views.
std::vector<std::string_view> GetCategoryNames(const Model& model, View view,
                                               const FeatureEncoding& plane_encoding) {
  if (view == View::kLabels) return {std::from_range, model.labels.names};
  if (!plane_encoding.is_categorical) return {};
  std::vector<std::string_view> names(
      std::from_range, plane_encoding.categories | std::views::transform(GetCategoryDisplayName));
  names.push_back(kOtherCategory);
  return names;
}

// Without `names`, the categories are clusters. Color alone cannot distinguish many categories, so
// each also gets an annotation: its name if all visible names are short, otherwise its index.
void ApplyCategoryColors(std::span<const std::string_view> names, std::span<const double> values,
                         Figure& figure) {
  std::vector<Category> categories = GroupTilesByCategory(values);
  const bool has_names = !names.empty();
  const bool has_short_names =
      has_names && std::ranges::all_of(categories, [&](const Category& category) {
        return GetDisplayWidth(EscapeUnprintable(names[category.index])) <= 2;
      });
  if (has_names) MoveLargestToFront(categories);
  for (const auto [rank, category] : std::views::enumerate(categories)) {
    const std::string index_text = std::to_string(category.index);
    const std::string text =
        has_names ? EscapeUnprintable(names[category.index]) : "cluster " + index_text;
    const Tile category_tile{.color = GetCategoryColor(has_names ? rank : category.index),
                             .annotation = has_short_names ? text : index_text,
                             .tooltip = TruncateToWidth(text, 60)};
    for (const int tile : category.tiles) figure.tiles[tile] = category_tile;
    if (figure.legend.size() == kMaxLegendEntries) continue;
    figure.legend.push_back({.color = category_tile.color,
                             .annotation = category_tile.annotation,
                             .text = text,
                             .anchor_tile = FindCentralTile(figure.grid, category.tiles)});
  }
  if (categories.size() > kMaxLegendEntries) {
    figure.legend.push_back(
        {.text = std::format("and {} more", categories.size() - kMaxLegendEntries)});
  }
}

std::string DescribePlane(const FeatureEncoding& encoding) {
  if (encoding.is_categorical) return "Most common category in each cell";
  return encoding.transform() == Transform::kLog ? "In original units, on a log scale"
                                                 : "In original units";
}

Heading GetViewHeading(const ViewRequest& request, const FeatureEncoding& plane_encoding) {
  switch (request.view) {
    case View::kUMatrix:
      return {"U-matrix", "Mean distance to neighbouring cells"};
    case View::kHits:
      return {"Hits", "Training rows in each cell"};
    case View::kPlane:
      return {EscapeUnprintable(request.feature), DescribePlane(plane_encoding)};
    case View::kErrors:
      return {"Errors", "Mean distance from each cell to its rows"};
    case View::kLabels:
      return {"Labels", "Most common label in each cell"};
    case View::kClusters:
      return {"Clusters", "Numbered from most hits to fewest"};
    case View::kTrainingCurve:
      return {"Training curve", "Quantization error after each epoch"};
    case View::kLiveHits:
      return {"Live hits", "Recently scored rows in each cell"};
  }
  std::unreachable();
}

Heading AppendModelName(Heading heading, std::string_view model_name) {
  if (!model_name.empty()) heading.subtitle += " · " + EscapeUnprintable(model_name);
  return heading;
}

}  // namespace

Heading MakeHeading(std::string_view model_name, const ViewRequest& request) {
  return AppendModelName(GetViewHeading(request, {}), model_name);
}

Figure MakeFigure(const Model& model, std::string_view model_name, const ViewRequest& request,
                  std::span<const double> values, TileLimits limits) {
  FeatureEncoding plane_encoding;
  ColorAxis axis{.encoder = model.encoder()};
  if (request.view == View::kPlane) {
    const std::size_t feature = FindFeatureIndex(model, request.feature).value();
    plane_encoding = model.schema.encoding(feature);
    if (plane_encoding.transform() == Transform::kLog) axis.log_feature = feature;
  }
  std::vector<double> positions(std::from_range, values);
  for (double& position : positions) position = axis.ToPosition(position);

  const Grid& grid = model.grid;
  const std::vector<std::string_view> names = GetCategoryNames(model, request.view, plane_encoding);
  const bool is_categorical = !names.empty() || request.view == View::kClusters;
  const int block_size = std::max(DivideRoundingUp(grid.width, limits.max_width),
                                  DivideRoundingUp(grid.height, limits.max_height));
  const TiledValues tiled = DownsampleValues(grid, positions, block_size,
                                             is_categorical ? ComputeBlockMode : ComputeBlockMean);

  Figure figure{.heading = AppendModelName(GetViewHeading(request, plane_encoding), model_name),
                .grid = tiled.grid,
                .tiles = std::vector(tiled.values.size(), Tile{.color = kNoDataColor})};
  if (is_categorical) {
    ApplyCategoryColors(names, tiled.values, figure);
  } else {
    ApplySequentialColors(request.view, axis, tiled.values, figure);
  }
  if (std::ranges::contains(figure.tiles, kNoDataColor, &Tile::color)) {
    figure.legend.push_back(
        {.color = kNoDataColor, .text = request.view == View::kLabels ? "no label" : "no rows"});
  }
  if (block_size > 1) {
    figure.footnote =
        std::format("Each tile is the {} of {}×{} cells", is_categorical ? "mode" : "mean",
                    std::min(block_size, grid.width), std::min(block_size, grid.height));
  }
  return figure;
}

}  // namespace som
