#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <span>
#include <string>
#include <vector>

#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Each test triggers a warning, follows its advice, and checks that the result improves.

// Returns options with the grid that a warning of `model` suggests.
TrainingOptions ApplyGridAdvice(const Model& model) {
  const double side_length = ParseNumberInWarnings(model, "try a grid of about ");
  EXPECT_GE(side_length, 1);
  const auto side = static_cast<std::uint32_t>(side_length >= 1 ? side_length : 1);
  return {.width = side, .height = side};
}

TEST(TrainingAdviceTest, SuggestedContaminationRaisesRecall) {
  RowGenerator generator(4, 1);
  const auto scatter = [](std::size_t row_index, std::span<double> row) {
    row[row_index % 4] = (row_index / 4 % 2 == 0 ? 1 : -1) * static_cast<double>(8 + row_index % 9);
  };
  Table table = generator.GenerateRows(4850);
  table.Append(generator.GenerateRows(150, scatter));
  const Model original = TrainModelOrDie(table);
  const double contamination = ParseNumberInWarnings(original, "set contamination to ");
  ASSERT_GT(ReportMeasurement("suggested contamination", contamination), 0);

  const Model advised = TrainModelOrDie(table, {.scoring = {.contamination = contamination}});
  const Table outliers = generator.GenerateRows(1000, scatter);
  EXPECT_LT(ReportMeasurement("recall before", ComputeFlaggedFraction(original, outliers)), 0.5);
  EXPECT_GE(ReportMeasurement("recall after", ComputeFlaggedFraction(advised, outliers)), 0.95);
  EXPECT_LE(ReportMeasurement("rate after",
                              ComputeFlaggedFraction(advised, generator.GenerateRows(5000))),
            0.02);
}

TEST(TrainingAdviceTest, MoreRowsRaiseRecall) {
  RowGenerator generator(3, 1);
  const Model original = TrainModelOrDie(generator.GenerateRows(5));
  EXPECT_THAT(original.training.warnings, Contains(HasSubstr("5 rows")));
  const Model advised = TrainModelOrDie(generator.GenerateRows(500));
  EXPECT_THAT(advised.training.warnings, IsEmpty());
  const Table outliers = generator.GenerateRows(1000, MakeShiftTransform(6));
  EXPECT_GT(ComputeFlaggedFraction(advised, outliers), ComputeFlaggedFraction(original, outliers));
}

TEST(TrainingAdviceTest, SuggestedSigmaLowersQuantizationError) {
  const Table table = MakeRandomTable(1, 400, 2);
  TrainingOptions options{.width = 10, .height = 10, .sigma = {.start = 100}};
  const Model original = TrainModelOrDie(table, options);
  options.sigma.start = ParseNumberInWarnings(original, "set sigma to at most ");
  const Model advised = TrainModelOrDie(table, options);
  EXPECT_THAT(advised.training.warnings, IsEmpty());
  EXPECT_LT(advised.training.quantization_error, original.training.quantization_error);
}

TEST(TrainingAdviceTest, SuggestedLargerGridLowersQuantizationError) {
  const Table table = MakeRandomTable(1, 10'000, 2);
  const Model original = TrainModelOrDie(table, {.width = 2, .height = 2});
  const Model advised = TrainModelOrDie(table, ApplyGridAdvice(original));
  EXPECT_THAT(advised.training.warnings, IsEmpty());
  EXPECT_LT(advised.training.quantization_error, original.training.quantization_error / 2);
}

TEST(TrainingAdviceTest, SuggestedSmallerGridLeavesFewerEmptyCells) {
  const auto compute_empty_fraction = [](const Model& model) {
    return static_cast<double>(std::ranges::count(model.hits, 0)) / model.hits.size();
  };
  const Table table = MakeRandomTable(1, 200, 3);
  const Model original = TrainModelOrDie(table, {.width = 40, .height = 40});
  const Model advised = TrainModelOrDie(table, ApplyGridAdvice(original));
  EXPECT_THAT(advised.training.warnings, IsEmpty());
  EXPECT_LT(compute_empty_fraction(advised), compute_empty_fraction(original) / 2);
}

TEST(TrainingAdviceTest, OnlineAlgorithmAppliesIgnoredSettings) {
  const Table table = MakeRandomTable(1, 400, 2);
  for (TrainingOptions options :
       {TrainingOptions{.steps = 700},
        TrainingOptions{.algorithm = Algorithm::kCompetitive, .sigma = {.start = 3}}}) {
    EXPECT_THAT(TrainModelOrDie(table, options).training.warnings,
                Contains(HasSubstr("choose the online algorithm")));
    options.algorithm = Algorithm::kOnline;
    const TrainingRecord record = TrainModelOrDie(table, options).training;
    EXPECT_THAT(record.warnings, Each(Not(HasSubstr("choose the online algorithm"))));
    EXPECT_TRUE(options.steps == record.config.step_count ||
                options.sigma.start == record.config.sigma.start);
  }
}

TEST(TrainingAdviceTest, KeepColumnsRestoresExcludedMeasurement) {
  const Table table =
      AppendColumn(MakeRandomTable(1, 400, 2), "depth", MakeArithmeticSequence(400, 1, 1));
  const Model original = TrainModelOrDie(table);
  EXPECT_THAT(original.training.warnings, Contains(HasSubstr("list it in keep_columns")));
  EXPECT_FALSE(IsFlagged(original, {0, 0, 5000}));
  EXPECT_TRUE(IsFlagged(TrainModelOrDie(table, {.keep_columns = {"depth"}}), {0, 0, 5000}));
}

TEST(TrainingAdviceTest, CategoricalColumnsRestoresExcludedCategories) {
  // The load is 10 higher in the one recurring job, which accounts for 20% of the rows.
  std::vector<std::string> jobs(2000);
  const Table loads = RowGenerator(2, 1).GenerateRows(
      jobs.size(), [&](std::size_t row_index, std::span<double> row) {
        const bool is_backup = row_index % 5 == 0;
        jobs[row_index] = is_backup ? "backup" : std::format("job {}", row_index);
        row[0] += is_backup ? 10 : 0;
      });
  const Table table = AppendTextColumn(loads, "job", jobs);
  const Table idle_backup = AppendTextColumn(RepeatRow({0, 0}, 1), "job", {"backup"});
  const Model original = TrainModelOrDie(table);
  EXPECT_THAT(original.training.warnings, Contains(HasSubstr("list it in categorical_columns")));
  EXPECT_EQ(ComputeFlaggedFraction(original, idle_backup), 0);
  EXPECT_EQ(
      ComputeFlaggedFraction(TrainModelOrDie(table, {.categorical_columns = {"job"}}), idle_backup),
      1);
}

}  // namespace
}  // namespace som
