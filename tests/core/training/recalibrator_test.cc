#include "core/training/recalibrator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "core/inference/predictor.h"
#include "core/io/som_pak.h"
#include "core/model/model.h"
#include "core/monitoring/drift.h"
#include "core/monitoring/drift_window.h"
#include "tests/core/monitoring/drift_test_util.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(RecalibratorTest, RestoresFalseAlarmRateWithoutChangingCells) {
  RowGenerator generator(4, 1);
  const Model model =
      TrainModelOrDie(generator.GenerateRows(2000), {.scoring = {.false_alarm_rate = 0.05}});
  const Predictor predictor(model);
  Recalibrator recalibrator = Recalibrator::Create(predictor, {}).value();
  ASSERT_TRUE(recalibrator.AddRows(RepeatRow({1e300, 0, 0, 0}, 1).ToRowBatch()).ok());
  EXPECT_FALSE(recalibrator.BuildModel().ok());
  for (int chunk = 0; chunk < 5; ++chunk) {
    ASSERT_TRUE(
        recalibrator.AddRows(generator.GenerateRows(1000, MakeShiftTransform(2)).ToRowBatch())
            .ok());
  }
  const Model recalibrated = recalibrator.BuildModel().value();
  EXPECT_TRUE(ValidateModel(recalibrated).ok());
  EXPECT_TRUE(std::ranges::equal(recalibrated.cells.values(), model.cells.values()));
  EXPECT_EQ(SumValues(recalibrated.hits), 5000);
  EXPECT_TRUE(recalibrated.training.warnings.back().contains("row 0"));
  const Table rows = generator.GenerateRows(10'000, MakeShiftTransform(2));
  EXPECT_GT(ComputeFlaggedFraction(model, rows), 0.15);
  EXPECT_NEAR(ComputeFlaggedFraction(recalibrated, rows), 0.05, 0.01);
  DriftWindow window;
  EXPECT_EQ(ScoreAndMeasureDrift(rows, recalibrated, window).verdict, DriftVerdict::kStable);
}

TEST(RecalibratorTest, PopulatesTrainingRecordOfImportedCodebook) {
  const Table rows = RowGenerator(3, 1).GenerateRows(500);
  const Model original = TrainModelOrDie(rows);
  const Model imported = ImportCod(ExportCod(original).text).value();
  ASSERT_EQ(imported.training.warnings.size(), 1U);
  const Model model = RecalibrateOnTable(imported, rows);
  EXPECT_TRUE(ValidateModel(model).ok());
  EXPECT_EQ(model.training.warnings, std::vector<std::string>());
  EXPECT_EQ(model.training.row_count, 500U);
  EXPECT_NEAR(model.training.quantization_error, original.training.quantization_error, 1e-4);
  EXPECT_NEAR(model.training.topographic_error, original.training.topographic_error, 0.003);

  const Table smaller_table = RowGenerator(3, 2).GenerateRows(200);
  EXPECT_EQ(RecalibrateOnTable(model, smaller_table).training.row_count, 200U);
  EXPECT_EQ(RecalibrateOnTable(original, smaller_table).training.row_count, 500U);
}

TEST(RecalibratorTest, RestoresFalseAlarmRateOfMixedModel) {
  const auto generate_slower_requests = [](std::size_t seed, std::size_t row_count) {
    std::vector<LoggedRequest> requests = GenerateRequests(seed, row_count);
    for (LoggedRequest& request : requests) request.latency *= 10;
    return MakeRequestTable(requests);
  };
  const Model model = TrainModelOrDie(GenerateRequestTable(1, 2000));
  const Model recalibrated = RecalibrateOnTable(model, generate_slower_requests(2, 5000));
  EXPECT_TRUE(ValidateModel(recalibrated).ok());
  EXPECT_TRUE(recalibrated.schema == model.schema);
  const Table rows = generate_slower_requests(3, 10'000);
  EXPECT_GT(ComputeFlaggedFraction(model, rows), 0.1);
  EXPECT_NEAR(ReportMeasurement("rate", ComputeFlaggedFraction(recalibrated, rows)), 0.01, 0.005);
  EXPECT_EQ(
      ComputeFlaggedFraction(recalibrated, MakeRequestTable({{.latency = 500, .country = "KP"}})),
      1);
}

TEST(RecalibratorTest, AddsOrRemovesLocalScorerWithMethod) {
  const Table rows = GenerateRequestTable(1, 500);
  Model model = TrainModelOrDie(rows);
  for (const ScoreMethod method : {ScoreMethod::kCombined, ScoreMethod::kLocal}) {
    const Predictor predictor(model);
    Recalibrator recalibrator = Recalibrator::Create(predictor, {.method = method}).value();
    ASSERT_TRUE(recalibrator.AddRows(rows.ToRowBatch()).ok());
    model = recalibrator.BuildModel().value();
    EXPECT_TRUE(ValidateModel(model).ok());
    EXPECT_EQ(model.scoring.local.has_value(), method == ScoreMethod::kLocal);
  }
}

}  // namespace
}  // namespace som
