#include "core/inference/evaluator.h"

#include <gtest/gtest.h>

#include "core/inference/predictor.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(EvaluatorTest, AccumulatesMetricsAcrossBatches) {
  const Model model = TrainModelOrDie({.values = {0, 10}, .labels = {"low", "high"}},
                                      MakeOptionsWithCodebook({.values = {0, 10, 99}}));
  const Predictor predictor(model);
  Evaluator evaluator(predictor);
  ASSERT_TRUE(
      evaluator.AddRows(Table{.values = {1, 2}, .labels = {"low", "high"}}.ToRowBatch()).ok());
  ASSERT_TRUE(evaluator.AddRows(Table{.values = {9, kNaN, 20}}.ToRowBatch()).ok());
  const Evaluation result = evaluator.Finish().value();
  EXPECT_EQ(result.row_count, 4);
  EXPECT_EQ(result.failed_rows.first_error, "row 3: every value is missing");
  EXPECT_EQ(result.quantization_error, 3.5);
  EXPECT_EQ(result.empty_cell_fraction, 1.0 / 3);
  EXPECT_EQ(result.accuracy, 0.5);
}

}  // namespace
}  // namespace som
