#include "tests/core/test_models.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/matrix.h"
#include "core/dataset/dataset_builder.h"
#include "core/dataset/training_options.h"
#include "core/inference/bmu_lookup.h"
#include "core/inference/predictor.h"
#include "core/inference/score.h"
#include "core/model/model.h"
#include "core/training/recalibrator.h"
#include "core/training/trainer.h"
#include "core/util/status.h"
#include "tests/core/test_table.h"

namespace som {

absl::StatusOr<Model> TrainAndValidate(const Table& table, const TrainingOptions& options) {
  SOM_ASSIGN_OR_RETURN(DatasetBuilder builder, DatasetBuilder::Create(options));
  SOM_RETURN_IF_ERROR(builder.AddRows(table.ToRowBatch()));
  SOM_ASSIGN_OR_RETURN(Model model, TrainModel(std::move(builder)));
  SOM_RETURN_IF_ERROR(ValidateModel(model));
  return model;
}

Model TrainModelOrDie(const Table& table, const TrainingOptions& options) {
  return TrainAndValidate(table, options).value();
}

Model TrainWithOutlierCluster() {
  Table table = RowGenerator(4, 1).GenerateRows(4990);
  return TrainModelOrDie(
      table.Append(RowGenerator(4, 2).GenerateRows(10, [](std::size_t, std::span<double> row) {
        for (double& value : row) value *= 0.1;
        row[2] += 30;
      })));
}

Model RecalibrateOnTable(const Model& model, const Table& rows) {
  const Predictor predictor(model);
  Recalibrator recalibrator = Recalibrator::Create(predictor, {}).value();
  EXPECT_TRUE(recalibrator.AddRows(rows.ToRowBatch()).ok());
  return recalibrator.BuildModel().value();
}

TrainingOptions MakeOptionsWithCodebook(const Table& cells, std::uint32_t epochs) {
  return {.scaling = Scaling::kNone,
          .epochs = epochs,
          .start_cells = InitialCodebook{.values = cells.values, .width = cells.width}};
}

Model MakeModelFromCells(const Grid& grid, const std::vector<float>& values, Metric metric) {
  const std::size_t feature_count = values.size() / grid.cell_count();
  Model model{.grid = grid,
              .metric = metric,
              .scaler = Scaler::MakeUnscaled(std::vector<double>(feature_count)),
              .cells = Matrix(feature_count, values),
              .hits = std::vector<double>(grid.cell_count(), 1),
              .cell_errors = std::vector<float>(grid.cell_count())};
  for (std::size_t f = 0; f < feature_count; ++f) {
    model.schema.features.push_back(std::format("f{}", f));
  }
  model.training.row_count = grid.cell_count();
  return model;
}

Model MakeCalibratedModelFromCells(const Table& cells, Metric metric) {
  TrainingOptions options = MakeOptionsWithCodebook(cells);
  options.metric = metric;
  return TrainModelOrDie(cells, options);
}

Table GetUnscaledCodebook(const Model& model) {
  Table cells{.width = model.schema.features.size()};
  for (std::size_t cell = 0; cell < model.cells.row_count(); ++cell) {
    for (std::size_t i = 0; i < cells.width; ++i) {
      cells.values.push_back(model.schema.is_categorical(i)
                                 ? kNaN
                                 : model.encoder().DecodeValue(i, model.cells[cell][i]));
    }
  }
  return cells;
}

bool HasContaminationWarning(const Model& model) {
  return std::ranges::any_of(model.training.warnings, [](const std::string& warning) {
    return warning.contains("contamination");
  });
}

double ParseNumberInWarnings(const Model& model, std::string_view prefix) {
  for (const std::string& warning : model.training.warnings) {
    if (const std::size_t offset = warning.find(prefix); offset != std::string::npos) {
      return std::stod(warning.substr(offset + prefix.size()));
    }
  }
  return kNaN;
}

BmuResults FindTableBmus(const Model& model, const Table& rows, const LookupOptions& options) {
  return Predictor(model).FindBmus(rows.ToRowBatch(), options).value();
}

std::vector<std::int32_t> TrainAndFindBmus(const Table& table, const TrainingOptions& options) {
  return FindTableBmus(TrainModelOrDie(table, options), table).cells;
}

Scores ScoreTable(const Model& model, const Table& rows, const ScoreOptions& options) {
  return Predictor(model).ScoreRows(rows.ToRowBatch(), options).value();
}

double ComputeFlaggedFraction(const Model& model, const Table& rows, const ScoreOptions& options) {
  const auto flagged_count = std::ranges::count(ScoreTable(model, rows, options).is_anomaly, 1);
  return static_cast<double>(flagged_count) / rows.row_count();
}

bool IsFlagged(const Model& model, const std::vector<double>& row, const ScoreOptions& options) {
  return ComputeFlaggedFraction(model, RepeatRow(row, 1), options) == 1;
}

}  // namespace som
