#include "core/visualization/terminal_renderer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <ranges>
#include <string_view>
#include <vector>

#include "core/util/text.h"
#include "core/visualization/text_format.h"

namespace som {
namespace {

constexpr std::string_view kAnsiReset = "\x1b[0m";

std::string FormatAnsiForeground(Color color) {
  return std::format("\x1b[38;2;{};{};{}m", color.red, color.green, color.blue);
}
std::string FormatAnsiBackground(Color color) {
  return std::format("\x1b[48;2;{};{};{}m", color.red, color.green, color.blue);
}

std::string RenderSwatch(Color color, std::string_view annotation, std::size_t width) {
  return std::format("{}{}{:^{}}", FormatAnsiBackground(color),
                     annotation.empty() ? "" : FormatAnsiForeground(GetContrastingTextColor(color)),
                     annotation, width);
}

std::string RenderTextLine(std::string_view text, int columns) {
  return TruncateToWidth(text, columns) + "\n";
}

std::string RenderHeading(const Heading& heading, int columns) {
  return std::format("\x1b[1m{}{}\n{}\n", TruncateToWidth(heading.title, columns), kAnsiReset,
                     RenderTextLine(heading.subtitle, columns));
}

// Returns an annotation per tile: all of them if they are narrower than `width`, otherwise only one
// per legend entry.
std::vector<std::string_view> SelectAnnotations(const Figure& figure, std::size_t width) {
  std::vector<std::string_view> annotations(
      std::from_range, figure.tiles | std::views::transform(&Tile::annotation));
  if (GetDisplayWidth(std::ranges::max(annotations, {}, GetDisplayWidth)) < width)
    return annotations;
  std::ranges::fill(annotations, "");
  for (const LegendEntry& entry : figure.legend) {
    if (entry.anchor_tile && GetDisplayWidth(entry.annotation) <= width)
      annotations[*entry.anchor_tile] = entry.annotation;
  }
  return annotations;
}

// Renders roughly square tiles, `width` characters wide. A hexagonal lattice has offset rows.
std::string RenderWideTiles(const Figure& figure, std::size_t width) {
  const Grid& grid = figure.grid;
  const std::vector<std::string_view> annotations = SelectAnnotations(figure, width);
  std::string text;
  for (int y = 0; y < grid.height; ++y) {
    for (std::size_t line = 0; line < width / 2; ++line) {
      text.append(static_cast<std::size_t>(grid.row_shift(y) * width), ' ');
      for (int i = y * grid.width; i < (y + 1) * grid.width; ++i) {
        text += RenderSwatch(figure.tiles[i].color, line == 0 ? annotations[i] : "", width);
      }
      text += std::format("{}\n", kAnsiReset);
    }
  }
  return text;
}

// Renders two vertically adjacent tiles per character.
std::string RenderNarrowTiles(const Figure& figure) {
  const std::size_t width = figure.grid.width;
  std::string text;
  for (std::size_t row_start = 0; row_start < figure.tiles.size(); row_start += 2 * width) {
    for (std::size_t i = row_start; i < row_start + width; ++i) {
      if (i + width < figure.tiles.size()) {
        text += FormatAnsiBackground(figure.tiles[i + width].color);
      }
      text += FormatAnsiForeground(figure.tiles[i].color) + "▀";
    }
    text += std::format("{}\n", kAnsiReset);
  }
  return text;
}

std::string RenderTiles(const Figure& figure, int columns) {
  const Grid& grid = figure.grid;
  const double width_in_tiles = grid.width + grid.row_shift(1);
  // Use large tiles only if the map fits a typical terminal height.
  if (4 * width_in_tiles <= columns && grid.height <= 16) return RenderWideTiles(figure, 4);
  if (2 * width_in_tiles <= columns && grid.height <= columns / 2) {
    return RenderWideTiles(figure, 2);
  }
  return RenderNarrowTiles(figure);
}

std::string RenderColorBar(const ColorBar& color_bar, int columns) {
  const int width = std::min(columns, 32);
  std::string text;
  for (int i = 0; i < width; ++i)
    text += RenderSwatch(GetSequentialColor(i / (width - 1.0)), "", 1);
  const int high_label_width =
      std::max<int>(width - GetDisplayWidth(color_bar.low), GetDisplayWidth(color_bar.high) + 1);
  return std::format(
      "{}{}\n{}", text, kAnsiReset,
      RenderTextLine(std::format("{}{:>{}}", color_bar.low, color_bar.high, high_label_width),
                     columns));
}

// Wraps the entries at `columns`.
std::string RenderLegend(std::span<const LegendEntry> legend, std::size_t columns) {
  std::string text;
  std::size_t line_width = 0;
  for (const LegendEntry& entry : legend) {
    const std::size_t swatch_width =
        entry.color ? std::max(GetDisplayWidth(entry.annotation), 1UZ) + 2 : 0;
    const std::string name =
        TruncateToWidth(entry.text, std::min(columns - swatch_width - 1, 40UZ));
    const std::size_t width = swatch_width + 1 + GetDisplayWidth(name);
    if (line_width > 0) {
      const bool fits = line_width + 2 + width <= columns;
      text += fits ? "  " : "\n";
      line_width = fits ? line_width + 2 : 0;
    }
    if (entry.color)
      text += std::format("{}{} ", RenderSwatch(*entry.color, entry.annotation, swatch_width),
                          kAnsiReset);
    text += name;
    line_width += width;
  }
  return legend.empty() ? text : text + "\n";
}

}  // namespace

std::string RenderMapText(const Figure& figure, int columns) {
  std::string text = RenderHeading(figure.heading, columns) + RenderTiles(figure, columns) + "\n";
  if (figure.color_bar) text += RenderColorBar(*figure.color_bar, columns);
  text += RenderLegend(figure.legend, columns);
  if (!figure.footnote.empty()) text += RenderTextLine(figure.footnote, columns);
  return text;
}

std::string RenderCurveText(const Heading& heading, std::span<const double> values, int columns) {
  constexpr int kChartHeight = 12;
  constexpr std::array kEighthBlocks = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

  const double max_value = std::ranges::max(values);
  const std::size_t indent = FormatDisplayNumber(max_value).size() + 1;
  const std::size_t chart_width = columns - indent - 1;
  const std::size_t bar_count = std::min(values.size(), chart_width);
  const std::size_t bar_width = std::min(chart_width / bar_count, 5UZ);

  std::string text = RenderHeading(heading, columns);
  for (int line = kChartHeight - 1; line >= 0; --line) {
    const std::string tick = line == 0 ? "0" : "";
    text +=
        std::format("{:>{}} │{}", line == kChartHeight - 1 ? FormatDisplayNumber(max_value) : tick,
                    indent - 1, FormatAnsiForeground(GetCategoryColor(4)));
    for (std::size_t bar = 0; bar < bar_count; ++bar) {
      const double value = values[bar * (values.size() - 1) / std::max(bar_count - 1, 1UZ)];
      const double height = max_value > 0 ? value / max_value * kChartHeight - line : 0;
      const char* glyph = kEighthBlocks[std::lround(std::clamp(height, 0.0, 1.0) * 8)];
      for (std::size_t i = 0; i < bar_width; ++i) text += i == 0 && bar_width > 2 ? " " : glyph;
    }
    text += std::format("{}\n", kAnsiReset);
  }
  return text + "\n" +
         RenderTextLine(std::format("{} after {}", FormatDisplayNumber(values.back()),
                                    FormatCountWithNoun(values.size(), "epoch")),
                        columns);
}

}  // namespace som
