#include "core/model/calibration.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <random>
#include <span>

#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(CalibrationTest, PValueIsNonIncreasingInScore) {
  for (const std::size_t row_count : {1, 2, 3, 5, 12, 50, 3000}) {
    const ScoringParameters scoring =
        TrainModelOrDie(RowGenerator(2, row_count).GenerateRows(row_count)).scoring;
    for (const Calibration* calibration :
         {&scoring.combined.calibration, &scoring.distance.calibration, &scoring.rarity.calibration,
          &scoring.local->calibration}) {
      double previous_p_value = calibration->ComputePValue(0);
      EXPECT_EQ(previous_p_value, 1);
      for (int step = 0; step < 3000; ++step) {
        const double p_value = calibration->ComputePValue(1e-8 * std::pow(1.01, step));
        ASSERT_TRUE(p_value >= 0 && p_value <= previous_p_value)
            << row_count << " rows, step " << step;
        previous_p_value = p_value;
      }
    }
  }
}

TEST(CalibrationTest, TailFalseAlarmRateIsWithinFactorOfThree) {
  const std::size_t seed_count = SelectTestSize(20, 60);
  for (const int degrees_of_freedom : {0, 3}) {
    std::mt19937_64 random(1);
    const auto to_students_t = [&](std::size_t, std::span<double> row) {
      if (degrees_of_freedom == 0) return;
      const double factor = std::sqrt(
          degrees_of_freedom / std::chi_squared_distribution<double>(degrees_of_freedom)(random));
      for (double& value : row) value *= factor;
    };
    double rate = 0;
    for (std::size_t seed = 0; seed < seed_count; ++seed) {
      RowGenerator generator(5, seed);
      const Model model = TrainModelOrDie(generator.GenerateRows(5000, to_students_t));
      const Table test_rows =
          generator.GenerateRows(SelectTestSize(40'000, 300'000), to_students_t);
      rate += ComputeFlaggedFraction(model, test_rows, {.false_alarm_rate = 1e-4}) / seed_count;
    }
    ReportMeasurement(degrees_of_freedom == 0 ? "Gaussian" : "heavy-tailed", rate);
    EXPECT_GT(rate, 1e-4 / 3);
    EXPECT_LT(rate, 1e-4 * 3);
  }
}

TEST(CalibrationTest, TrainingOutliersDoNotInflateTail) {
  Table table = RowGenerator(4, 1).GenerateRows(5000);
  table.Append({.values = {500, 0, 0, 0, 0, -900, 0, 0, 0, 0, 3000, 0}});
  const Model model = TrainModelOrDie(table, {.scaling = Scaling::kNone});
  EXPECT_TRUE(IsFlagged(model, {0, 0, 0, 12}, {.false_alarm_rate = 1e-4}));
}

TEST(CalibrationTest, ZeroVarianceModelFlagsAnyDifferentRow) {
  for (const Algorithm algorithm : {Algorithm::kBatch, Algorithm::kOnline}) {
    for (const std::size_t row_count : {1, 2, 300}) {
      const Model model = TrainModelOrDie(RepeatRow({3, -5}, row_count), {.algorithm = algorithm});
      EXPECT_EQ(ScoreTable(model, RepeatRow({3, -5}, 1)).p_values[0], 1);
      EXPECT_EQ(ScoreTable(model, RepeatRow({3 + 1e-9, -5}, 1)).p_values[0], 1);
      EXPECT_TRUE(IsFlagged(model, {3 + 2e-6, -5}, {.false_alarm_rate = 1e-9}));
    }
  }
}

}  // namespace
}  // namespace som
