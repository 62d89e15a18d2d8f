#include "core/visualization/svg_renderer.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <iterator>
#include <map>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "core/visualization/text_format.h"

namespace som {
namespace {

// In pixels.
constexpr double kMargin = 20;
constexpr double kHeadingHeight = 70;
constexpr double kLegendRowHeight = 24;
constexpr double kCharacterWidth = 7.5;  // Of body text, in a wide font.

constexpr std::size_t kMaxLegendTextColumns = 28;
// Up to this tile count, each tile is a separate element with a tooltip.
constexpr std::size_t kMaxSeparateTiles = 1600;

constexpr std::string_view kSecondaryTextFill = R"( fill="#59636e")";

class SvgCanvas {
 public:
  template <typename... Args>
  void AppendFormat(std::format_string<Args...> format, Args&&... args) {
    std::format_to(std::back_inserter(body_), format, std::forward<Args>(args)...);
  }

  // `position.y` is the vertical center of the text.
  void DrawText(Point position, std::string_view text, std::string_view attributes = "") {
    AppendFormat("<text x=\"{:.1f}\" y=\"{:.1f}\" dy=\".35em\"{}>{}</text>\n", position.x,
                 position.y, attributes, EscapeXml(text));
  }

  void DrawAnnotation(Point position, std::string_view text, Color background, double font_size) {
    DrawText(position, text,
             std::format(R"( text-anchor="middle" font-size="{:.0f}" fill="{}")", font_size,
                         FormatHexColor(GetContrastingTextColor(background))));
  }

  void DrawHeading(const Heading& heading, double width) {
    const double column_count = (width - 2 * kMargin) / kCharacterWidth;
    DrawText({kMargin, 26}, TruncateToWidth(heading.title, column_count / 1.7),
             R"( font-size="18" font-weight="600")");
    DrawText({kMargin, 48}, TruncateToWidth(heading.subtitle, column_count * 1.1),
             kSecondaryTextFill);
  }

  std::string ToSvg(const Heading& heading, Point size) const {
    return std::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
        R"( role="img" font-family="system-ui,sans-serif" font-size="13" fill="#1f2328">)"
        "\n<title>{2}</title>\n<rect width=\"{0}\" height=\"{1}\" fill=\"#fff\"/>\n{3}</svg>\n",
        std::ceil(size.x), std::ceil(size.y), EscapeXml(heading.title), body_);
  }

 private:
  std::string body_;
};

// Maps tiles to pixels. Corners have integer coordinates in units of `step`: a tile is 2 steps
// wide, a square 2 steps high, and a hexagon 4 steps high with a row pitch of 3.
struct TileGeometry {
  TileGeometry(const Grid& tile_grid, Point corner, double max_side_length)
      : grid(tile_grid), is_hex(tile_grid.lattice == Lattice::kHex), origin(corner) {
    const double width_steps = 2 * grid.width + (is_hex && grid.height > 1 ? 1 : 0);
    const double height_steps = is_hex ? 3 * grid.height + 1 : 2 * grid.height;
    const double aspect = is_hex ? 2 * grid.row_pitch() / 3 : 1;
    const double step_size =
        std::min({max_side_length / width_steps, max_side_length / (height_steps * aspect),
                  max_side_length / 10});
    // Stretch the map to at least 12 pixels along each axis.
    step = {.x = std::max(step_size, 12 / width_steps),
            .y = std::max(step_size * aspect, 12 / height_steps)};
    size = {.x = width_steps * step.x, .y = height_steps * step.y};
  }

  std::pair<int, int> GetCenterInSteps(int tile) const {
    const int x = tile % grid.width;
    const int y = tile / grid.width;
    return is_hex ? std::pair(2 * x + 1 + y % 2, 3 * y + 2) : std::pair(2 * x + 1, 2 * y + 1);
  }

  Point GetPosition(int tile, Point offset = {}) const {
    const auto [x, y] = GetCenterInSteps(tile);
    return {.x = origin.x + (x + offset.x) * step.x, .y = origin.y + (y + offset.y) * step.y};
  }

  std::vector<Point> GetCornerOffsets() const {
    if (is_hex) return {{0, -2}, {1, -1}, {1, 1}, {0, 2}, {-1, 1}, {-1, -1}};
    return {{-1, -1}, {1, -1}, {1, 1}, {-1, 1}};
  }

  Grid grid;
  bool is_hex;
  Point origin;
  Point step;
  Point size;
};

void DrawSeparateTiles(const Figure& figure, const TileGeometry& geometry, SvgCanvas& canvas) {
  canvas.AppendFormat("<g class=\"map\" stroke=\"#fff\" stroke-width=\"{:.1f}\">\n",
                      std::min({1.5, geometry.step.x / 12, geometry.step.y / 6}));
  for (const auto [i, tile] : std::views::enumerate(figure.tiles)) {
    canvas.AppendFormat(R"(<polygon fill="{}" points=")", FormatHexColor(tile.color));
    for (const auto [n, corner] : std::views::enumerate(geometry.GetCornerOffsets())) {
      canvas.AppendFormat("{}{:.1f},{:.1f}", n == 0 ? "" : " ", geometry.GetPosition(i, corner).x,
                          geometry.GetPosition(i, corner).y);
    }
    canvas.AppendFormat("\"><title>{} {}: {}</title></polygon>\n",
                        figure.footnote.empty() ? "cell" : "tile", i,
                        tile.tooltip.empty() ? "none" : EscapeXml(tile.tooltip));
  }
  canvas.AppendFormat("</g>\n");
}

// Returns the path data of `tile_count` adjacent tiles in a row, starting at the top of the left
// edge.
std::string MakeRunOutline(bool is_hex, int tile_count) {
  if (!is_hex) return std::format("h{0}v2h-{0}z", 2 * tile_count);
  std::string top = "l1-1 1 1";
  std::string bottom = "v2l-1 1-1-1";
  for (int i = 1; i < tile_count; ++i) {
    top += " 1-1 1 1";
    bottom += "-1 1-1-1";
  }
  return top + bottom + "z";
}

// Draws one path per color, in units of `geometry.step`.
void DrawMergedTiles(const Figure& figure, const TileGeometry& geometry, SvgCanvas& canvas) {
  struct Path {
    std::string data;
    // The initial value offsets a tile's center to the top of its left edge.
    std::pair<int, int> current_point = {1, 1};
  };
  const auto is_same_run = [&](int a, int b) {
    return b % geometry.grid.width != 0 && figure.tiles[a].color == figure.tiles[b].color;
  };
  std::map<Color, Path> paths;
  for (const auto run : std::views::iota(0, static_cast<int>(figure.tiles.size())) |
                            std::views::chunk_by(is_same_run)) {
    Path& path = paths[figure.tiles[run.front()].color];
    const auto [x, y] = geometry.GetCenterInSteps(run.front());
    path.data +=
        std::format("m{} {}{}", x - path.current_point.first, y - path.current_point.second,
                    MakeRunOutline(geometry.is_hex, run.size()));
    path.current_point = {x, y};
  }
  canvas.AppendFormat(
      "<g class=\"map\" transform=\"matrix({:.5} 0 0 {:.5} {} {})\""
      " shape-rendering=\"crispEdges\">\n",
      geometry.step.x, geometry.step.y, geometry.origin.x, geometry.origin.y);
  for (const auto& [color, path] : paths) {
    canvas.AppendFormat("<path fill=\"{}\" d=\"{}\"/>\n", FormatHexColor(color), path.data);
  }
  canvas.AppendFormat("</g>\n");
}

void DrawBadge(Point position, const LegendEntry& entry, SvgCanvas& canvas) {
  const double width = std::max(20.0, 7.0 * GetDisplayWidth(entry.annotation) + 6);
  canvas.AppendFormat(
      R"(<rect x="{:.1f}" y="{:.1f}" width="{}" height="20" rx="4" fill="{}" stroke="#fff"/>)",
      position.x - width / 2, position.y - 10, width, FormatHexColor(*entry.color));
  if (!entry.annotation.empty())
    canvas.DrawAnnotation(position, entry.annotation, *entry.color, 11);
}

// Annotates every tile if the font would be legible, otherwise one tile per legend entry.
void DrawAnnotations(const Figure& figure, const TileGeometry& geometry, SvgCanvas& canvas) {
  const std::size_t max_annotation_width =
      std::ranges::max(figure.tiles | std::views::transform([](const Tile& tile) {
                         return GetDisplayWidth(tile.annotation);
                       }));
  if (max_annotation_width == 0) return;
  const double font_size =
      std::min({14.0, geometry.step.x, 2.7 * geometry.step.x / max_annotation_width});
  if (font_size < 8) {
    for (const LegendEntry& entry : figure.legend) {
      if (entry.anchor_tile) DrawBadge(geometry.GetPosition(*entry.anchor_tile), entry, canvas);
    }
    return;
  }
  canvas.AppendFormat("<g pointer-events=\"none\">\n");
  for (const auto [i, tile] : std::views::enumerate(figure.tiles)) {
    if (!tile.annotation.empty()) {
      canvas.DrawAnnotation(geometry.GetPosition(i), tile.annotation, tile.color, font_size);
    }
  }
  canvas.AppendFormat("</g>\n");
}

// Draws a vertical color bar, minimum at the bottom. Returns its bottom-right corner.
Point DrawColorBar(const ColorBar& color_bar, Point corner, double height, SvgCanvas& canvas) {
  constexpr double kWidth = 14;
  canvas.AppendFormat(
      "<g transform=\"matrix({} 0 0 {:.4} {:.1f} {:.1f})\" shape-rendering=\"crispEdges\">", kWidth,
      height / kColorMapSize, corner.x, corner.y);
  for (int i = 0; i < kColorMapSize; ++i) {
    canvas.AppendFormat(R"(<path fill="{}" d="M0 {}h1V{}H0"/>)",
                        FormatHexColor(GetSequentialColor(1 - (i + 0.5) / kColorMapSize)), i,
                        kColorMapSize);
  }
  canvas.AppendFormat("</g>\n");
  const double x = corner.x + kWidth + 6;
  canvas.DrawText({x, corner.y + 6}, color_bar.high);
  canvas.DrawText({x, corner.y + height / 2}, color_bar.middle);
  canvas.DrawText({x, corner.y + height - 6}, color_bar.low);
  const auto label_width =
      std::max({GetDisplayWidth(color_bar.low), GetDisplayWidth(color_bar.middle),
                GetDisplayWidth(color_bar.high)});
  return {.x = x + label_width * (kCharacterWidth + 0.5), .y = corner.y + height};
}

// Returns the legend's bottom-right corner.
Point DrawLegend(const Figure& figure, Point corner, double color_bar_height, SvgCanvas& canvas) {
  Point end = corner;
  if (figure.color_bar) {
    end = DrawColorBar(*figure.color_bar, corner, color_bar_height, canvas);
    if (!figure.legend.empty()) end.y += 12;
  }
  double badge_width = 20;
  for (const LegendEntry& entry : figure.legend) {
    badge_width = std::max(badge_width, 7.0 * GetDisplayWidth(entry.annotation) + 6);
  }
  for (const LegendEntry& entry : figure.legend) {
    const std::string text = TruncateToWidth(entry.text, kMaxLegendTextColumns);
    const Point position = {.x = corner.x + badge_width + 4, .y = end.y + 10};
    if (entry.color) DrawBadge({corner.x + badge_width / 2 - 3, position.y}, entry, canvas);
    canvas.DrawText(position, text, entry.color ? "" : kSecondaryTextFill);
    end = {.x = std::max(end.x, position.x + GetDisplayWidth(text) * kCharacterWidth),
           .y = end.y + kLegendRowHeight};
  }
  return end;
}

// Returns a step of 1, 2 or 5 times a power of 10 that divides `span` into at most
// `max_interval_count` intervals.
double ComputeTickStep(double span, double max_interval_count) {
  const double power = std::pow(10, std::floor(std::log10(span / max_interval_count)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * max_interval_count >= span) return factor * power;
  }
  return 10 * power;
}

}  // namespace

std::string RenderMapSvg(const Figure& figure, bool is_thumbnail) {
  SvgCanvas canvas;
  const TileGeometry geometry(figure.grid, {kMargin, is_thumbnail ? 40 : kHeadingHeight},
                              is_thumbnail ? 190 : 520);
  if (is_thumbnail || figure.tiles.size() > kMaxSeparateTiles) {
    DrawMergedTiles(figure, geometry, canvas);
  } else {
    DrawSeparateTiles(figure, geometry, canvas);
  }
  DrawAnnotations(figure, geometry, canvas);

  const Point map_end = {.x = geometry.origin.x + geometry.size.x,
                         .y = geometry.origin.y + geometry.size.y};
  const Point legend_end =
      DrawLegend(figure, {map_end.x + (is_thumbnail ? 10 : kMargin), geometry.origin.y},
                 std::clamp(geometry.size.y, 80.0, 256.0), canvas);
  Point size = {.x = std::max(legend_end.x + kMargin, is_thumbnail ? 310.0 : 480.0),
                .y = std::max(map_end.y, legend_end.y) + kMargin};
  if (is_thumbnail) {
    canvas.DrawText({kMargin, 22}, TruncateToWidth(figure.heading.title, 30),
                    R"( font-weight="600")");
  } else {
    canvas.DrawHeading(figure.heading, size.x);
    if (!figure.footnote.empty()) {
      canvas.DrawText({kMargin, size.y}, figure.footnote, kSecondaryTextFill);
      size.y += kMargin;
    }
  }
  return canvas.ToSvg(figure.heading, size);
}

std::string RenderCurveSvg(const Heading& heading, std::span<const double> values) {
  constexpr Point kSize = {.x = 640, .y = 380};
  constexpr Point kAxisOrigin = {.x = 76, .y = 324};
  constexpr Point kAxisEnd = {.x = 608, .y = 80};
  constexpr std::size_t kMaxPoints = 500;

  const double max_value = std::ranges::max(values);
  const double y_step = ComputeTickStep(max_value > 1e-300 ? max_value : 1, 5);
  const int y_step_count = std::clamp(std::ceil(max_value / y_step), 1.0, 10.0);
  const auto epoch_to_x = [&](double epoch) {
    return std::lerp(kAxisOrigin.x, kAxisEnd.x,
                     values.size() == 1 ? 0.5 : (epoch - 1) / (values.size() - 1));
  };
  const auto value_to_y = [&](double value) {
    return std::lerp(kAxisOrigin.y, kAxisEnd.y, value / y_step / y_step_count);
  };

  SvgCanvas canvas;
  canvas.DrawHeading(heading, kSize.x);
  for (int i = 0; i <= y_step_count; ++i) {
    canvas.AppendFormat(R"(<path d="M{} {:.0f}.5H{}" stroke="{}"/>)", kAxisOrigin.x,
                        value_to_y(i * y_step), kAxisEnd.x,
                        i == 0 ? "#59636e" : FormatHexColor(kNoDataColor));
    canvas.DrawText({kAxisOrigin.x - 10, value_to_y(i * y_step)}, FormatDisplayNumber(i * y_step),
                    R"( text-anchor="end")");
  }
  const std::size_t x_step = std::max(1.0, ComputeTickStep(values.size(), 10));
  for (std::size_t epoch = x_step; epoch <= values.size(); epoch += x_step) {
    canvas.DrawText({epoch_to_x(epoch), kAxisOrigin.y + 16}, std::to_string(epoch),
                    R"( text-anchor="middle")");
  }
  canvas.DrawText({(kAxisOrigin.x + kAxisEnd.x) / 2, kAxisOrigin.y + 38}, "epoch",
                  std::string(kSecondaryTextFill) + R"( text-anchor="middle")");

  const std::string color = FormatHexColor(GetCategoryColor(0));
  const std::size_t point_count = std::min(values.size(), kMaxPoints);
  canvas.AppendFormat(R"(<polyline fill="none" stroke="{}" stroke-width="2" points=")", color);
  for (std::size_t point = 0; point < point_count; ++point) {
    const std::size_t i = point * (values.size() - 1) / std::max(point_count - 1, 1UZ);
    canvas.AppendFormat("{:.1f},{:.1f} ", epoch_to_x(i + 1), value_to_y(values[i]));
  }
  canvas.AppendFormat("\"/>\n");
  for (std::size_t i = values.size() <= 40 ? 0 : values.size() - 1; i < values.size(); ++i) {
    canvas.AppendFormat(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}">)", epoch_to_x(i + 1),
                        value_to_y(values[i]), color);
    canvas.AppendFormat("<title>epoch {}: {}</title></circle>\n", i + 1,
                        FormatDisplayNumber(values[i]));
  }
  canvas.DrawText({epoch_to_x(values.size()), value_to_y(values.back()) - 14},
                  FormatDisplayNumber(values.back()),
                  std::format(R"( text-anchor="middle" font-weight="600" fill="{}")", color));
  return canvas.ToSvg(heading, kSize);
}

}  // namespace som
