#pragma once

// Building and querying models. A function that returns no status throws on error.

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/dataset/training_options.h"
#include "core/inference/bmu_lookup.h"
#include "core/inference/score.h"
#include "core/model/model.h"
#include "tests/core/test_table.h"

namespace som {

absl::StatusOr<Model> TrainAndValidate(const Table& table, const TrainingOptions& options = {});
Model TrainModelOrDie(const Table& table, const TrainingOptions& options = {});
// Trains on 4,990 Gaussian rows plus a tight cluster of 10 rows at (0, 0, 30, 0).
Model TrainWithOutlierCluster();
Model RecalibrateOnTable(const Model& model, const Table& rows);

// Returns options that train for `epochs` from the initial codebook `cells`, without scaling. The
// grid has height 1 unless the caller sets a size.
TrainingOptions MakeOptionsWithCodebook(const Table& cells, std::uint32_t epochs = 0);
// Returns an unscaled, uncalibrated model with the row-major codebook `values` and one hit per
// cell.
Model MakeModelFromCells(const Grid& grid, const std::vector<float>& values,
                         Metric metric = Metric::kEuclidean);
// Returns an unscaled model of height 1, whose codebook and training rows are both `cells`.
Model MakeCalibratedModelFromCells(const Table& cells, Metric metric = Metric::kEuclidean);

// A categorical feature is NaN.
Table GetUnscaledCodebook(const Model& model);
// Returns whether training warned about outliers and suggested `contamination`.
bool HasContaminationWarning(const Model& model);
// Returns the number that follows `prefix` in the training warnings, or NaN if none contains it.
double ParseNumberInWarnings(const Model& model, std::string_view prefix);

BmuResults FindTableBmus(const Model& model, const Table& rows, const LookupOptions& options = {});
std::vector<std::int32_t> TrainAndFindBmus(const Table& table, const TrainingOptions& options = {});
Scores ScoreTable(const Model& model, const Table& rows, const ScoreOptions& options = {});
double ComputeFlaggedFraction(const Model& model, const Table& rows,
                              const ScoreOptions& options = {});
bool IsFlagged(const Model& model, const std::vector<double>& row,
               const ScoreOptions& options = {});

}  // namespace som
