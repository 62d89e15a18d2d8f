#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/visualization/plot.h"
#include "core/visualization/view_values.h"
#include "tests/core/test_util.h"
#include "tests/core/visualization/visualization_test_util.h"

namespace som {
namespace {

TEST(SvgRendererTest, DrawsRegularHexagons) {
  const Model model = MakeRandomCodebookModel({.width = 5, .height = 4, .lattice = Lattice::kHex});
  std::string svg = PlotSvg(model, "m", {}).value();
  EXPECT_EQ(CountOccurrences(svg, "<polygon"), 20);

  std::ranges::replace(svg, ',', ' ');
  std::istringstream numbers(svg.substr(svg.find("points=\"") + 8));
  std::vector<Point> corners;
  for (Point corner; numbers >> corner.x >> corner.y;) corners.push_back(corner);
  ASSERT_EQ(corners.size(), 6);
  const auto get_corner_distance = [&](int a, int b) {
    return std::hypot(corners[a].x - corners[b % 6].x, corners[a].y - corners[b % 6].y);
  };
  for (int i = 0; i < 6; ++i) {
    EXPECT_NEAR(get_corner_distance(i, i + 1), get_corner_distance(0, 3) / 2, 0.2);
    EXPECT_NEAR(get_corner_distance(i, i + 3), get_corner_distance(0, 3), 0.2);
  }
}

TEST(SvgRendererTest, StaysUnderTwoMegabytesFor65536Cells) {
  const Model model =
      MakeRandomCodebookModel({.width = 256, .height = 256, .lattice = Lattice::kHex});
  const std::string svg = PlotSvg(model, "m", {.view = View::kPlane, .feature = "f0"}).value();
  EXPECT_LT(svg.size(), 2'000'000);
  EXPECT_THAT(svg, Not(HasSubstr("Each tile")));
}

TEST(SvgRendererTest, DownsampledMapHasFootnote) {
  EXPECT_THAT(PlotSvg(MakeRandomCodebookModel({.width = 1000}), "m", {}).value(),
              HasSubstr("Each tile is the mean of 4×1 cells"));
}

TEST(SvgRendererTest, ColorBarClipsOutlier) {
  Model model = MakeRandomCodebookModel({.width = 10, .height = 10});
  model.cells[0][0] = 1e6;
  EXPECT_THAT(PlotSvg(model, "m", {.view = View::kPlane, .feature = "f0"}).value(),
              HasSubstr(">≥ 1."));
}

}  // namespace
}  // namespace som
