#include "core/visualization/view_values.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numbers>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/clustering/clustering.h"
#include "core/io/som_pak.h"
#include "core/model/model.h"
#include "core/visualization/html_report.h"
#include "core/visualization/plot.h"
#include "tests/core/test_models.h"
#include "tests/core/test_util.h"
#include "tests/core/visualization/visualization_test_util.h"

namespace som {
namespace {

std::vector<double> GetViewValuesOrDie(const Model& model, View view,
                                       const std::string& feature = "") {
  return ComputeViewValues(model, {.view = view, .feature = feature}).value();
}

TEST(ViewValuesTest, UMatrixIsMeanDistanceToNeighbours) {
  EXPECT_THAT(GetViewValuesOrDie(MakeModelFromCells({.width = 4}, {0, 1, 2, 3}), View::kUMatrix),
              ElementsAre(1, 1, 1, 1));
}

TEST(ViewValuesTest, UMatrixIncludesNeighboursAcrossWrappedEdge) {
  EXPECT_THAT(GetViewValuesOrDie(MakeModelFromCells({.width = 4, .wrap_x = true}, {0, 1, 2, 3}),
                                 View::kUMatrix),
              ElementsAre(2, 1, 1, 2));
}

TEST(ViewValuesTest, UMatrixUsesSixHexOrFourRectNeighbours) {
  const std::vector<float> cells = {99, 6, 12, 6, 0, 6, 99, 6, 12};
  const Grid hex_grid = {.width = 3, .height = 3, .lattice = Lattice::kHex};
  EXPECT_DOUBLE_EQ(GetViewValuesOrDie(MakeModelFromCells(hex_grid, cells), View::kUMatrix)[4], 8);
  EXPECT_DOUBLE_EQ(
      GetViewValuesOrDie(MakeModelFromCells({.width = 3, .height = 3}, cells), View::kUMatrix)[4],
      6);
}

TEST(ViewValuesTest, UMatrixUsesModelMetric) {
  const auto get_first_value = [](Metric metric) {
    return GetViewValuesOrDie(MakeModelFromCells({.width = 2}, {1, 0, 0, 1}, metric),
                              View::kUMatrix)[0];
  };
  EXPECT_DOUBLE_EQ(get_first_value(Metric::kEuclidean), std::numbers::sqrt2);
  EXPECT_DOUBLE_EQ(get_first_value(Metric::kManhattan), 2);
  EXPECT_DOUBLE_EQ(get_first_value(Metric::kCosine), 1);
}

TEST(ViewValuesTest, ComponentPlaneIsInOriginalUnits) {
  const Model model = TrainModelOrDie(
      {.width = 2, .values = {1, 1e9, 5, 1e9 + 10}, .columns = {"a", "b"}},
      {.epochs = 0,
       .start_cells = InitialCodebook{.values = {1, 1e9 + 2, 5, 1e9 + 7}, .width = 2}});
  EXPECT_THAT(GetViewValuesOrDie(model, View::kPlane, "b"),
              ElementsAre(DoubleNear(1e9 + 2, 1e-4), DoubleNear(1e9 + 7, 1e-4)));
}

TEST(ViewValuesTest, CategoricalPlaneIsIndexOfMostFrequentCategory) {
  Model model = MakeOneCellPerCategoryModel({"DE", "FR"});
  EXPECT_THAT(GetViewValuesOrDie(model, View::kPlane, "f0"), ElementsAre(0, 1, 2));

  // "FR" has the largest coordinate in cell 0, but only half the frequency of "DE".
  model.scaler.factors[2] = 4;
  model.cells[0][2] = 2;
  EXPECT_THAT(GetViewValuesOrDie(model, View::kPlane, "f0"), ElementsAre(0, 1, 2));
}

TEST(ViewValuesTest, EmptyCellHasNoErrorOrLabel) {
  const Model model =
      TrainModelOrDie({.width = 1, .values = {1, 9, 2, 20}, .labels = {"b", "a", "b", "a"}},
                      {.scaling = Scaling::kNone,
                       .epochs = 0,
                       .start_cells = InitialCodebook{.values = {0, 10, 100}, .width = 1}});
  EXPECT_THAT(GetViewValuesOrDie(model, View::kHits), ElementsAre(2, 2, 0));
  EXPECT_THAT(GetViewValuesOrDie(model, View::kErrors), ElementsAre(1.5, 5.5, IsNan()));
  EXPECT_THAT(GetViewValuesOrDie(model, View::kLabels), ElementsAre(1, 0, IsNan()));
}

TEST(ViewValuesTest, TrainingCurveEndsAtFinalQuantizationError) {
  const Model model = TrainModelOrDie({.width = 1, .values = {1, 9, 2, 20}}, {.epochs = 3});
  const std::vector<double> curve = GetViewValuesOrDie(model, View::kTrainingCurve);
  ASSERT_EQ(curve.size(), 3);
  EXPECT_EQ(curve.back(), model.training.quantization_error);
}

TEST(ViewValuesTest, ErrorIdentifiesMissingData) {
  const auto get_error = [](const ViewRequest& request) {
    return ComputeViewValues(MakeModelFromCells({.width = 2}, {0, 1}), request).status().ToString();
  };
  EXPECT_THAT(get_error({.view = View::kLabels}), HasSubstr("no labels"));
  EXPECT_THAT(get_error({.view = View::kTrainingCurve}), HasSubstr("no training curve"));
  EXPECT_THAT(get_error({.view = View::kPlane, .feature = "g"}), HasSubstr(R"(as "f0"; got "g")"));
}

// No function checks `stop` on entry, so this exercises the check inside each main loop.
TEST(ViewValuesTest, ReturnsCancelledAfterStopRequest) {
  std::stop_source source;
  source.request_stop();
  const std::stop_token stop = source.get_token();
  const Model model = MakeModelFromCells({.width = 2, .height = 2}, {0, 1, 2, 3});
  Model model_without_hits = model;
  std::ranges::fill(model_without_hits.hits, 0);
  for (const absl::Status& status : {
           ComputeViewValues(model, {}, stop).status(),
           FindClusters(model, 0, stop).status(),
           PlotSvg(model, "m", {.view = View::kClusters}, stop).status(),
           PlotTerminal(model, "m", {}, 80, stop).status(),
           RenderHtmlReport(model, "m", 0, stop).status(),
           RenderHtmlReport(model_without_hits, "m", 0, stop).status(),
           ExportCod(model, stop).status(),
           ImportCod("1 rect 1 1\n5\n", stop).status(),
       }) {
    EXPECT_TRUE(absl::IsCancelled(status)) << status;
  }
}

}  // namespace
}  // namespace som
