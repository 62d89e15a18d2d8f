#include "core/training/initialization.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/limits.h"
#include "core/base/random.h"
#include "core/features/column_statistics.h"
#include "core/features/feature_permutation.h"
#include "core/util/status.h"

namespace som {
namespace {

// Spans +/-1 standard deviation along the first two principal axes. The first axis follows the
// longer side of `grid`.
Matrix InitializeFromPrincipalPlane(const Grid& grid, const PrincipalAxes& principal_axes) {
  const float first_deviation = principal_axes.standard_deviations[0];
  const bool is_collinear = principal_axes.axes.row_count() < 2 ||
                            principal_axes.standard_deviations[1] < 1e-3F * first_deviation;
  // Collinear rows have no second axis. Identical cells would never separate, so offset them along
  // the first axis.
  const std::span<const float> first_axis = principal_axes.axes[0];
  const std::span<const float> second_axis = principal_axes.axes[is_collinear ? 0 : 1];
  const double second_deviation = is_collinear ? first_deviation / std::max(grid.width, grid.height)
                                               : principal_axes.standard_deviations[1];

  const auto normalize_coordinate = [](double coordinate, int length) {
    return length == 1 ? 0 : 2 * coordinate / (length - 1) - 1;
  };
  Matrix cells(grid.cell_count(), first_axis.size());
  for (int cell = 0; std::cmp_less(cell, cells.row_count()); ++cell) {
    const Point position = grid.GetPosition(cell);
    double u = normalize_coordinate(position.x, grid.width);
    double v = normalize_coordinate(position.y / grid.row_pitch(), grid.height);
    if (grid.height > grid.width) std::swap(u, v);
    for (std::size_t i = 0; i < first_axis.size(); ++i) {
      cells[cell][i] =
          static_cast<float>(principal_axes.mean[0][i] + u * first_deviation * first_axis[i] +
                             v * second_deviation * second_axis[i]);
    }
  }
  return cells;
}

// Samples without replacement until all rows are used, then repeats.
Matrix InitializeFromSampledRows(std::size_t cell_count, const Dataset& dataset, const Matrix& mean,
                                 Random& random) {
  const ShardRange<std::size_t>& row_range = dataset.row_range;
  // Sparse Fisher-Yates shuffle of the rows of all ranks, which stores only the accessed indices.
  absl::flat_hash_map<std::size_t, std::size_t> permutation;
  const auto get_row_index = [&](std::size_t index) {
    return permutation.try_emplace(index, index).first->second;
  };
  Matrix cells(cell_count, dataset.rows.width());
  for (std::size_t cell = 0; cell < cell_count; ++cell) {
    const std::size_t next_index = cell % row_range.total;
    const std::size_t swap_index = next_index + random.NextIndex(row_range.total - next_index);
    const std::size_t row = get_row_index(swap_index);
    permutation.insert_or_assign(swap_index, get_row_index(next_index));
    permutation[next_index] = row;
    if (!row_range.contains(row)) continue;
    std::ranges::transform(
        dataset.rows[row - row_range.first], mean[0], cells[cell].begin(),
        [](float value, float mean_value) { return std::isnan(value) ? mean_value : value; });
  }
  dataset.communicator->AllReduceSum(cells.values());
  return cells;
}

Matrix InitializeFromRandomValues(std::size_t cell_count, const Dataset& dataset, Random& random) {
  const ColumnSums statistics =
      ComputeColumnSums(dataset.rows, dataset.weights, *dataset.communicator);
  Matrix cells(cell_count, dataset.rows.width());
  for (std::size_t cell = 0; cell < cell_count; ++cell) {
    for (std::size_t i = 0; i < cells.width(); ++i) {
      if (statistics.weights[i] == 0) continue;
      cells[cell][i] = std::lerp(statistics.minima[i], statistics.maxima[i],
                                 static_cast<float>(random.NextDouble()));
    }
  }
  return cells;
}

// Returns one value per cell and feature. The codebook gives the numeric ones, and the rest are
// NaN.
absl::StatusOr<std::vector<double>> MatchNumericFeatures(const InitialCodebook& codebook,
                                                         const FeatureSchema& schema) {
  FeatureSchema numeric_schema{.columns = schema.columns};
  std::vector<std::size_t> features;
  for (const auto [feature, name] : std::views::enumerate(schema.features)) {
    if (schema.is_categorical(feature)) continue;
    numeric_schema.features.push_back(name);
    features.push_back(feature);
  }
  const RowBatch cells{
      .values = codebook.values, .width = codebook.width, .column_names = codebook.columns};
  SOM_RETURN_IF_ERROR(ValidateRowBatch(cells));
  SOM_ASSIGN_OR_RETURN(const std::vector<std::size_t> columns, numeric_schema.MatchColumns(cells));
  std::vector values(cells.size() * schema.features.size(),
                     std::numeric_limits<double>::quiet_NaN());
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    for (const auto [feature, column] : std::views::zip(features, columns))
      values[cell * schema.features.size() + feature] = cells.at(cell, column);
  }
  return values;
}

// Dimensions that the codebook does not specify, such as those of categories, start at the rows'
// `mean`.
absl::StatusOr<Matrix> EncodeInitialCodebook(const InitialCodebook& codebook, const Model& model,
                                             std::span<const float> mean) {
  const absl::StatusOr<std::vector<double>> values = MatchNumericFeatures(codebook, model.schema);
  SOM_RETURN_IF_ERROR(AnnotateStatus("start_cells", values.status()));
  auto encoded =
      model.encoder().EncodeRows({.values = *values, .width = model.schema.features.size()});
  SOM_RETURN_IF_ERROR(AnnotateStatus("start_cells", encoded.status()));
  if (!encoded->errors.empty()) {
    return InvalidArgumentErrorf("start_cells: cell {}: {}", encoded->errors[0].row,
                                 encoded->errors[0].message);
  }
  if (!encoded->downscaled_rows.empty()) {
    return InvalidArgumentErrorf(
        "start_cells: cell {} is out of range after scaling (too far from the training rows)",
        encoded->downscaled_rows[0].first);
  }
  for (std::size_t cell = 0; cell < encoded->rows.row_count(); ++cell) {
    FillMissingValues(model.metric, mean, encoded->rows[cell]);
  }
  return std::move(encoded->rows);
}

absl::StatusOr<Matrix> CopyStartModelCells(const Model& start_model, const FeatureSchema& schema) {
  SOM_ASSIGN_OR_RETURN(const std::vector<std::size_t> feature_indices,
                       FindColumnIndices(schema.features, start_model.schema.features));
  Matrix cells = start_model.cells;
  PermuteFeatures(ExtendToDimensions(feature_indices, cells.width()), cells);
  return cells;
}

}  // namespace

absl::StatusOr<Matrix> InitializeCodebook(const TrainingOptions& options, const Model& model,
                                          const Dataset& dataset,
                                          const PrincipalAxes& principal_axes) {
  if (options.start_cells)
    return EncodeInitialCodebook(*options.start_cells, model, principal_axes.mean[0]);
  if (options.start_model) return CopyStartModelCells(*options.start_model, model.schema);

  Random random(options.seed, 1);
  Matrix cells;
  if (model.training.config.initialization == Initialization::kSampledRows) {
    cells =
        InitializeFromSampledRows(model.grid.cell_count(), dataset, principal_axes.mean, random);
  } else if (model.training.config.initialization == Initialization::kRandomValues) {
    cells = InitializeFromRandomValues(model.grid.cell_count(), dataset, random);
  } else {
    cells = InitializeFromPrincipalPlane(model.grid, principal_axes);
  }
  for (float& value : cells.values()) value = std::clamp(value, -kMaxScaledValue, kMaxScaledValue);
  for (std::size_t cell = 0; model.metric == Metric::kCosine && cell < cells.row_count(); ++cell) {
    if (!NormalizeVector(cells[cell])) cells[cell][0] = 1;
  }
  return cells;
}

}  // namespace som
