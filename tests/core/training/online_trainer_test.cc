#include "core/training/online_trainer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <numbers>
#include <tuple>

#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "tests/core/reference_som.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/training/trainer_test_util.h"

namespace som {
namespace {

TEST(OnlineTrainerTest, OnlineAndCompetitiveMatchReferenceImplementation) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const RandomTrainingCase test_case(
        seed, seed % 4 == 0 ? Algorithm::kCompetitive : Algorithm::kOnline);
    const Model model = TrainModelOrDie(test_case.rows, test_case.options);
    EXPECT_LT(ComputeMaxAbsDifference(GetUnscaledCodebook(model),
                                      TrainReferenceOnline(model, test_case.rows, test_case.cells)),
              1e-5)
        << seed;
  }
}

TEST(OnlineTrainerTest, CompetitiveLearningMatchesKnownAngles) {
  const Table rows{.width = 2,
                   .values = {0.8, 0.6, 0.1736, -0.9848, 0.707, 0.707, 0.342, -0.9397, 0.6, 0.8}};
  TrainingOptions options = MakeOptionsWithCodebook({.width = 2, .values = {1, 0, -1, 0}}, 1);
  options.algorithm = Algorithm::kCompetitive;
  options.metric = Metric::kCosine;
  options.row_order = RowOrder::kSequential;
  options.learning_rate = {.start = 0.5, .decay = Decay::kConstant};
  for (const auto& [steps, first_angle, second_angle] : {std::tuple{1, 18.43, -180.0},
                                                         {2, -30.78, -180},
                                                         {5, 10.84, -180},
                                                         {7, 23.86, -130},
                                                         {10, 43.78, -100},
                                                         {15, 47.90, -80},
                                                         {20, 48.41, -75}}) {
    options.steps = steps;
    const Table cells = GetUnscaledCodebook(TrainModelOrDie(rows, options));
    const auto compute_angle_error = [&](int cell, double expected_degrees) {
      const double angle = std::atan2(cells[cell][1], cells[cell][0]) * 180 / std::numbers::pi;
      return std::remainder(angle - expected_degrees, 360);
    };
    EXPECT_NEAR(compute_angle_error(0, first_angle), 0, 0.05) << steps;
    EXPECT_NEAR(compute_angle_error(1, second_angle), 0, 0.05) << steps;
  }
}

}  // namespace
}  // namespace som
