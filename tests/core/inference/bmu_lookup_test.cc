#include "core/inference/bmu_lookup.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <vector>

#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(BmuLookupTest, TieResolvesToLowerCellIndex) {
  const Model model = TrainModelOrDie({.values = {0.3, 1.7, 9.1}},
                                      MakeOptionsWithCodebook({.values = {10, 0, 20}}));
  EXPECT_THAT(FindTableBmus(model, {.values = {5}}).cells, ElementsAre(0));
  EXPECT_THAT(FindTableBmus(model, {.values = std::vector<double>(100, 5)}).cells, Each(0));
}

TEST(BmuLookupTest, UsesModelMetric) {
  const Table cells{.width = 2, .values = {3, 3, 5, 0, 100, 1}};
  const Table row{.width = 2, .values = {1, 0.01}};
  EXPECT_THAT(FindTableBmus(MakeCalibratedModelFromCells(cells), row).cells, ElementsAre(0));
  const BmuResults manhattan =
      FindTableBmus(MakeCalibratedModelFromCells(cells, Metric::kManhattan), row);
  EXPECT_THAT(manhattan.cells, ElementsAre(1));
  EXPECT_NEAR(manhattan.distances[0], 4.01, 1e-6);
  const BmuResults cosine =
      FindTableBmus(MakeCalibratedModelFromCells(cells, Metric::kCosine), row, {.k = 3});
  EXPECT_THAT(cosine.cells, ElementsAre(2, 1, 0));
  EXPECT_NEAR(cosine.distances[2], 1 - std::cos(std::numbers::pi / 4 - std::atan(0.01)), 1e-6);
}

TEST(BmuLookupTest, RescalesDistanceForMissingFeatures) {
  const BmuResults bmus =
      FindTableBmus(MakeCalibratedModelFromCells({.width = 2, .values = {0, 0, 4, 100}}),
                    {.width = 2, .values = {3, kNaN}});
  EXPECT_THAT(bmus.cells, ElementsAre(1));
  EXPECT_NEAR(bmus.distances[0], std::numbers::sqrt2, 1e-6);
}

TEST(BmuLookupTest, PreservesDistanceOfOutOfRangeValue) {
  const BmuResults bmus =
      FindTableBmus(MakeCalibratedModelFromCells({.values = {0, 1}}), {.values = {1.8e19, -1e300}});
  EXPECT_THAT(bmus.distances, ElementsAre(DoubleNear(1.8e19, 1e13), DoubleNear(1e300, 1e294)));
}

TEST(BmuLookupTest, ReturnsNoCellBeyondMaxAngle) {
  const Model model =
      MakeCalibratedModelFromCells({.width = 2, .values = {1, 0, -1, 0}}, Metric::kCosine);
  const BmuResults bmus =
      FindTableBmus(model, {.width = 2, .values = {10, 9, 9, 10}},
                    {.max_distance = ConvertAngleToDistance(model, 45).value()});
  EXPECT_THAT(bmus.cells, ElementsAre(0, kNoCell));
  EXPECT_THAT(bmus.errors, IsEmpty());
  EXPECT_THAT(
      GetStatusString(ConvertAngleToDistance(MakeCalibratedModelFromCells({.values = {1}}), 45)),
      HasSubstr("cosine"));
}

}  // namespace
}  // namespace som
