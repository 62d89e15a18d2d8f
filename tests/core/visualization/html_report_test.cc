#include "core/visualization/html_report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <format>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/model/model.h"
#include "tests/core/test_util.h"
#include "tests/core/visualization/visualization_test_util.h"

namespace som {
namespace {

TEST(HtmlReportTest, RendersModelWithExtremeValues) {
  Model model = MakeRandomCodebookModel({.width = 6, .height = 6}, 2);
  for (float& value : model.cells.values()) value = value < 0.5 ? -1e16F : 1e16F;
  model.scaler.gains[0] = 1e-300;
  model.hits[0] = 1e30;
  model.hits[1] = 1e-300;
  model.cell_errors[2] = 3e38F;
  model.training.epochs = {{.quantization_error = 1e308}, {.quantization_error = 1e-320}};
  ASSERT_EQ(ValidateModel(model), absl::OkStatus());
  EXPECT_EQ(CountOccurrences(RenderHtmlReport(model, "m", 3).value(), "<svg"), 7);
}

TEST(HtmlReportTest, SizeIsBoundedForThousandsOfFeatures) {
  Model model = MakeRandomCodebookModel({.width = 4, .height = 4}, 3000);
  model.cells[0][2999] = 50;
  const std::string html = RenderHtmlReport(model, "m").value();
  EXPECT_THAT(html, HasSubstr("48 of 3000"));
  EXPECT_THAT(html, HasSubstr("<title>f2999</title>"));
  EXPECT_LT(html.size(), 500'000);
}

TEST(HtmlReportTest, CategoricalFeatureHasOnePlane) {
  std::vector<std::string> categories(60);
  for (std::size_t i = 0; i < categories.size(); ++i) categories[i] = std::format("c{:02}", i);
  const std::string html = RenderHtmlReport(MakeOneCellPerCategoryModel(categories), "m").value();
  EXPECT_THAT(html, AllOf(HasSubstr("cells, 1 feature,"), Not(HasSubstr("vary most"))));
  EXPECT_EQ(CountOccurrences(html, "<title>f0</title>"), 1);
}

TEST(HtmlReportTest, ClusterTableShowsCategories) {
  Model model = MakeOneCellPerCategoryModel({"", "DE"});
  model.hits = {1, 5, 1};
  EXPECT_THAT(RenderHtmlReport(model, "m", 3).value(),
              AllOf(HasSubstr("f0 <b>(missing)</b> <small>against DE</small>"),
                    HasSubstr("f0 <b>(other)</b> <small>against DE</small>")));
}

TEST(HtmlReportTest, LegendIsTruncatedForThousandsOfLabels) {
  Model model = MakeRandomCodebookModel({.width = 50, .height = 50});
  std::vector<std::string> names(2000);
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = std::format("label {:04}", i);
  AssignLabelsRoundRobin(model, names);
  const std::string html = RenderHtmlReport(model, "m", 1).value();
  EXPECT_THAT(html, HasSubstr("and 1980 more"));
  EXPECT_LT(html.size(), 500'000);
}

}  // namespace
}  // namespace som
