#include "core/dataset/training_options.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/dataset/dataset_builder.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(TrainingOptionsTest, CosineMetricDefaultsToNoScaling) {
  EXPECT_EQ(TrainModelOrDie(MakeRandomTable(1, 30, 3), {.metric = Metric::kCosine}).scaler.kind,
            Scaling::kNone);
}

TEST(TrainingOptionsTest, InvalidOptionErrorStatesValidRange) {
  const auto get_create_status = [](const TrainingOptions& options) {
    return GetStatusString(DatasetBuilder::Create(options));
  };
  EXPECT_THAT(get_create_status({.learning_rate = {.start = 5}}),
              HasSubstr("learning_rate.start must be in (0, 1], got 5"));
  EXPECT_THAT(get_create_status({.sigma = {.start = 0}}), HasSubstr("sigma.start must be in (0,"));
  EXPECT_THAT(get_create_status({.sigma = {.end = kNaN}}), HasSubstr("sigma.end must be in (0,"));
  EXPECT_THAT(get_create_status({.width = 0, .height = 5}),
              HasSubstr("0x5: width and height must be >= 1"));
  EXPECT_THAT(get_create_status({.width = 1U << 31U, .height = 2}),
              HasSubstr("width * height must be <= 1048576"));
  EXPECT_THAT(get_create_status({.start = Initialization::kInitialCodebook}),
              HasSubstr("start_cells"));
}

TEST(TrainingOptionsTest, WarnsAboutOversizedSigmaAndUndersizedGrid) {
  EXPECT_THAT(TrainModelOrDie(MakeRandomTable(5, 400, 2)).training.warnings, IsEmpty());
  EXPECT_THAT(TrainModelOrDie(MakeRandomTable(5, 400, 2),
                              {.width = 10, .height = 10, .sigma = {.start = 100}})
                  .training.warnings,
              Contains(HasSubstr("set sigma to at most 5")));
  EXPECT_THAT(
      TrainModelOrDie(MakeRandomTable(5, 100'000, 2), {.width = 3, .height = 3}).training.warnings,
      Contains(HasSubstr("too few cells for 100000 rows; try a grid of about 40x40")));
}

TEST(TrainingOptionsTest, WrapYOnHexLatticeRequiresEvenHeight) {
  EXPECT_THAT(GetStatusString(DatasetBuilder::Create(
                  {.width = 4, .height = 5, .lattice = Lattice::kHex, .wrap_y = true})),
              HasSubstr("requires an even height"));
  const Model model =
      TrainModelOrDie(MakeRandomTable(1, 25, 2), {.lattice = Lattice::kHex, .wrap_y = true});
  EXPECT_EQ(model.grid.height % 2, 0);
}

}  // namespace
}  // namespace som
