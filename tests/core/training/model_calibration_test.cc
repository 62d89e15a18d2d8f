#include "core/training/model_calibration.h"

#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Returns rows with norms of 8 to 16 standard deviations, in random directions.
Table GenerateOutliers(std::size_t row_count, std::size_t width, std::uint64_t seed) {
  return RowGenerator(width, seed)
      .GenerateRows(row_count, [](std::size_t row_index, std::span<double> row) {
        const double norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
        for (double& value : row) value *= static_cast<double>(8 + row_index % 9) / norm;
      });
}

TEST(ModelCalibrationTest, IsIndependentOfThreadCount) {
  const Table rows = RowGenerator(4, 1).GenerateRows(20'000);
  const auto train_with_threads = [&](int thread_count) {
    return tbb::task_arena(thread_count).execute([&] { return TrainModelOrDie(rows).scoring; });
  };
  const tbb::global_control parallelism_limit(tbb::global_control::max_allowed_parallelism, 4);
  EXPECT_TRUE(train_with_threads(1) == train_with_threads(4));
}

TEST(ModelCalibrationTest, AppliesRowWeights) {
  const auto triple_values = [](std::size_t, std::span<double> row) {
    for (double& value : row) value *= 3;
  };
  RowGenerator generator(3, 1);
  Table table = generator.GenerateRows(3000);
  table.Append(generator.GenerateRows(3000, triple_values));
  table.weights.assign(3000, 1e-3);
  table.weights.resize(6000, 1e-3 / 19);
  Table test_rows = generator.GenerateRows(19'000);
  test_rows.Append(generator.GenerateRows(1000, triple_values));
  EXPECT_NEAR(ComputeFlaggedFraction(TrainModelOrDie(table), test_rows), 0.01, 0.003);
}

TEST(ModelCalibrationTest, MatchesFalseAlarmRateForEveryAlgorithmMetricAndMethod) {
  const std::size_t seed_count = SelectTestSize(12, 60);
  for (const Algorithm algorithm :
       {Algorithm::kBatch, Algorithm::kOnline, Algorithm::kCompetitive}) {
    for (const Metric metric : {Metric::kEuclidean, Metric::kCosine, Metric::kManhattan}) {
      std::vector<double> rates(4);
      for (std::size_t seed = 0; seed < seed_count; ++seed) {
        RowGenerator generator(6, seed);
        const Model model = TrainModelOrDie(generator.GenerateRows(2000),
                                            {.algorithm = algorithm, .metric = metric});
        const Table test_rows = generator.GenerateRows(4000);
        for (std::size_t method = 0; method < rates.size(); ++method) {
          rates[method] += ComputeFlaggedFraction(model, test_rows,
                                                  {.method = static_cast<ScoreMethod>(method),
                                                   .false_alarm_rate = 0.05}) /
                           seed_count;
        }
      }
      const std::string name = std::format("algorithm {}, metric {}", std::to_underlying(algorithm),
                                           std::to_underlying(metric));
      EXPECT_NEAR(ReportMeasurement(name + ", combined", rates[0]), 0.05, 0.015);
      EXPECT_NEAR(ReportMeasurement(name + ", distance", rates[1]), 0.05, 0.015);
      EXPECT_NEAR(ReportMeasurement(name + ", local", rates[3]), 0.05, 0.015);
      // Ties can only lower the rate.
      EXPECT_LT(ReportMeasurement(name + ", rarity", rates[2]), 0.065);
      EXPECT_GT(rates[2], 0.015);
    }
  }
}

TEST(ModelCalibrationTest, BoundsFalseAlarmRateForAutocorrelatedRows) {
  const std::size_t seed_count = SelectTestSize(6, 30);
  for (const Algorithm algorithm : {Algorithm::kBatch, Algorithm::kOnline}) {
    for (const Metric metric : {Metric::kEuclidean, Metric::kCosine}) {
      double rate = 0;
      for (std::size_t seed = 0; seed < seed_count; ++seed) {
        RowGenerator generator(10, seed, 0.9);
        const Model model = TrainModelOrDie(generator.GenerateRows(5000),
                                            {.algorithm = algorithm, .metric = metric});
        rate += ComputeFlaggedFraction(model, generator.GenerateRows(10'000)) / seed_count;
      }
      // Leave-one-out calibration gives over 4%. Holding out contiguous blocks of rows removes most
      // of the excess, but not all.
      EXPECT_LT(ReportMeasurement("rate", rate), 0.03);
      EXPECT_GT(rate, 0.005);
    }
  }
}

TEST(ModelCalibrationTest, BoundsFalseAlarmRateWithMoreCellsThanRows) {
  for (const Algorithm algorithm : {Algorithm::kBatch, Algorithm::kCompetitive}) {
    RowGenerator generator(6, 1);
    const Model model =
        TrainModelOrDie(generator.GenerateRows(300),
                        {.width = 40, .height = 40, .algorithm = algorithm, .epochs = 30});
    EXPECT_LT(ReportMeasurement("rate", ComputeFlaggedFraction(model, generator.GenerateRows(3000),
                                                               {.method = ScoreMethod::kDistance})),
              0.03);
  }
}

TEST(ModelCalibrationTest, DeclaredContaminationDoesNotRaiseThreshold) {
  double min_recall = 1;
  double max_false_alarm_rate = 0;
  for (std::size_t seed = 0; seed < SelectTestSize(2, 30); ++seed) {
    RowGenerator generator(8, seed);
    Table table = generator.GenerateRows(4850);
    table.Append(GenerateOutliers(150, 8, 100 + seed));
    const Model model = TrainModelOrDie(table, {.scoring = {.contamination = 0.03}});
    min_recall =
        std::min(min_recall, ComputeFlaggedFraction(model, GenerateOutliers(1000, 8, 200 + seed)));
    max_false_alarm_rate = std::max(max_false_alarm_rate,
                                    ComputeFlaggedFraction(model, generator.GenerateRows(10'000)));
    EXPECT_FALSE(HasContaminationWarning(model));
    EXPECT_TRUE(HasContaminationWarning(TrainModelOrDie(table)));
  }
  EXPECT_GE(ReportMeasurement("minimum outlier recall", min_recall), 0.95);
  EXPECT_LT(ReportMeasurement("maximum false-alarm rate", max_false_alarm_rate), 0.02);
}

}  // namespace
}  // namespace som
