#include "core/visualization/plot.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/model/model.h"
#include "core/visualization/html_report.h"
#include "core/visualization/text_format.h"
#include "core/visualization/view_values.h"
#include "tests/core/test_models.h"
#include "tests/core/test_util.h"
#include "tests/core/visualization/visualization_test_util.h"

namespace som {
namespace {

std::string StripAnsiColors(const std::string& text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\x1b') {
      i = text.find('m', i);
    } else {
      plain += text[i];
    }
  }
  return plain;
}

TEST(PlotTest, AllViewsAndGridsFitTerminalWidthAndAreFinite) {
  for (const Grid& grid : {Grid{}, Grid{.height = 90}, Grid{.width = 90},
                           Grid{.width = 10, .height = 7, .lattice = Lattice::kHex}}) {
    Model model = MakeRandomCodebookModel(grid);
    AssignLabelsRoundRobin(model, {"a", std::string(200, 'w'), "温度温度温度温度温度温度"});
    model.training.epochs.assign(grid.cell_count(), {.quantization_error = grid.width - 1.0});
    for (const View view : {View::kUMatrix, View::kHits, View::kPlane, View::kErrors, View::kLabels,
                            View::kClusters, View::kTrainingCurve}) {
      const ViewRequest request{.view = view, .feature = "f0"};
      EXPECT_THAT(PlotSvg(model, "m", request).value(), Not(ContainsRegex("nan|inf")));
      for (const std::uint32_t columns : {20, 21, 80, 1000}) {
        const std::string text =
            StripAnsiColors(PlotTerminal(model, "m", request, columns).value());
        for (const auto line : std::views::split(text, '\n')) {
          ASSERT_LE(GetDisplayWidth(std::string_view(line)), columns) << text;
        }
      }
    }
  }
}

TEST(PlotTest, RejectsTerminalWidthOutOfRange) {
  for (const std::uint32_t columns : {19, 1001}) {
    EXPECT_THAT(PlotTerminal(MakeRandomCodebookModel({}), "m", {}, columns).status().ToString(),
                HasSubstr("columns must be in [20, 1000]"));
  }
}

TEST(PlotTest, EscapesUserSuppliedText) {
  const std::string text = "<i a='\"'>&\x1b[2J";
  Model model = MakeRandomCodebookModel({.width = 3, .height = 3});
  model.schema.features = model.training.warnings = {text};
  AssignLabelsRoundRobin(model, {text});
  const std::string escaped = "&lt;i a=&#39;&quot;&#39;&gt;&amp;\\u{1b}[2J";
  const auto is_escaped = AllOf(HasSubstr(escaped), Not(HasSubstr("<i a")), Not(HasSubstr("\x1b")));

  EXPECT_THAT(RenderHtmlReport(model, text, 2).value(), is_escaped);
  for (const View view : {View::kPlane, View::kLabels}) {
    const ViewRequest request{.view = view, .feature = text};
    EXPECT_THAT(PlotSvg(model, text, request).value(), is_escaped);
    EXPECT_THAT(PlotTerminal(model, text, request).value(),
                AllOf(HasSubstr("\\u{1b}[2J"), Not(HasSubstr("\x1b[2J"))));
  }
}

TEST(PlotTest, EscapesCategories) {
  const Model model = MakeOneCellPerCategoryModel({"<i a>\x1b[2J", "b"});
  const ViewRequest request{.view = View::kPlane, .feature = "f0"};
  const auto is_escaped =
      AllOf(HasSubstr("&lt;i a&gt;\\u{1b}[2J"), Not(HasSubstr("<i a")), Not(HasSubstr("\x1b")));
  EXPECT_THAT(RenderHtmlReport(model, "m", 3).value(), is_escaped);
  EXPECT_THAT(PlotSvg(model, "m", request).value(), is_escaped);
  EXPECT_THAT(PlotTerminal(model, "m", request).value(),
              AllOf(HasSubstr("\\u{1b}[2J"), Not(HasSubstr("\x1b[2J"))));
}

TEST(PlotTest, CellsWithZeroLiveHitsHaveNoValue) {
  const Model model = MakeModelFromCells({.width = 2, .height = 1}, {0, 1});
  const auto plot_live_hits = [&](std::vector<double> hits) {
    return PlotSvg(model, "m", {.view = View::kLiveHits, .live_hits = std::move(hits)}).value();
  };
  EXPECT_THAT(plot_live_hits({0, 7}), AllOf(HasSubstr("cell 0: none"), HasSubstr("cell 1: 7")));
  EXPECT_THAT(plot_live_hits({0, 0}), AllOf(HasSubstr("cell 1: none"), Not(HasSubstr(">0<"))));
}

}  // namespace
}  // namespace som
