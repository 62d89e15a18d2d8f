#include "core/visualization/figure.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "core/model/model.h"
#include "core/visualization/color_map.h"
#include "core/visualization/view_values.h"
#include "tests/core/test_models.h"
#include "tests/core/test_util.h"
#include "tests/core/visualization/visualization_test_util.h"

namespace som {
namespace {

Figure MakePlaneFigure(const Model& model, int max_width = 100) {
  return MakeFigure(model, "m", {.view = View::kPlane, .feature = "f0"},
                    ComputeComponentPlane(model, 0), {.max_width = max_width, .max_height = 1});
}

auto GetFieldValues(const auto& items, auto field) {
  return items | std::views::transform(field) | std::ranges::to<std::vector>();
}

TEST(FigureTest, CategoricalPlaneHasLegendInsteadOfColorBar) {
  const Figure figure = MakePlaneFigure(MakeOneCellPerCategoryModel({"", "DE"}));
  EXPECT_EQ(figure.heading.subtitle, "Most common category in each cell · m");
  EXPECT_FALSE(figure.color_bar.has_value());
  EXPECT_THAT(GetFieldValues(figure.legend, &LegendEntry::text),
              ElementsAre("(missing)", "DE", "(other)"));
  EXPECT_THAT(GetFieldValues(figure.tiles, &Tile::color),
              ElementsAre(GetCategoryColor(0), GetCategoryColor(1), GetCategoryColor(2)));
}

TEST(FigureTest, TilesShowCategoryNamesIfAllVisibleOnesAreShort) {
  Model model = MakeOneCellPerCategoryModel({"DE", "FR"});
  EXPECT_THAT(GetFieldValues(MakePlaneFigure(model).tiles, &Tile::annotation),
              ElementsAre("0", "1", "2"));
  std::ranges::copy(model.cells[0], model.cells[2].begin());
  EXPECT_THAT(GetFieldValues(MakePlaneFigure(model).tiles, &Tile::annotation),
              ElementsAre("DE", "FR", "DE"));
}

TEST(FigureTest, DownsampledCategoricalPlaneShowsMode) {
  Model model = MakeOneCellPerCategoryModel({"DE", "FR"});
  std::ranges::copy(model.cells[2], model.cells[1].begin());
  EXPECT_THAT(GetFieldValues(MakePlaneFigure(model, 1).tiles, &Tile::tooltip),
              ElementsAre("(other)"));
}

TEST(FigureTest, LogPlaneHasOriginalUnitsAndLogarithmicColors) {
  Model model = MakeModelFromCells({.width = 4}, {0, 0, 0, 0});
  model.schema.encodings = {{.log_scale = 1}};
  for (const auto [cell, value] : std::views::enumerate(std::vector{0, 9, 99, 99'999})) {
    model.cells[cell][0] = static_cast<float>(model.encoder().EncodeValue(0, value));
  }
  const Figure figure = MakePlaneFigure(model);
  EXPECT_THAT(figure.heading.subtitle, HasSubstr("log scale"));
  EXPECT_THAT(GetFieldValues(figure.tiles, &Tile::tooltip), ElementsAre("0", "9", "99", "99999"));
  EXPECT_THAT(GetFieldValues(figure.tiles, &Tile::color),
              ElementsAre(GetSequentialColor(0), GetSequentialColor(0.2), GetSequentialColor(0.4),
                          GetSequentialColor(1)));
  EXPECT_EQ(figure.color_bar.value_or(ColorBar()).middle, "315");
}

}  // namespace
}  // namespace som
