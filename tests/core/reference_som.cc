#include "tests/core/reference_som.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "core/base/matrix.h"
#include "core/model/model.h"
#include "core/model/neighbourhood.h"
#include "core/search/index.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

void NormalizeReferenceVector(std::span<double> values) {
  double squared_norm = 0;
  for (const double value : values) squared_norm += std::isnan(value) ? 0 : value * value;
  for (double& value : values) value /= std::sqrt(squared_norm);
}

Table NormalizeIfCosine(Metric metric, Table table) {
  for (std::size_t row = 0; metric == Metric::kCosine && row < table.row_count(); ++row) {
    NormalizeReferenceVector(table[row]);
  }
  return table;
}

int FindReferenceBmu(Metric metric, std::span<const double> row, const Table& cells) {
  return std::ranges::min(
      std::views::iota(0, static_cast<int>(cells.row_count())), {},
      [&](int cell) { return ComputeReferenceDistance(metric, row, cells[cell]); });
}

double EvaluateReferenceSchedule(const Schedule& schedule, double t) {
  const auto [start, end, decay] = schedule;
  if (decay == Decay::kLinear) return start + (end - start) * t;
  if (decay == Decay::kExponential) return start * std::pow(end / start, t);
  return decay == Decay::kInverse ? start / (1 + (start / end - 1) * t) : start;
}

}  // namespace

double ComputeReferenceDistance(Metric metric, std::span<const double> row,
                                std::span<const double> cell) {
  double sum = 0;
  double present_count = 0;
  double row_squared_norm = 0;
  double cell_squared_norm = 0;
  for (const auto [x, w] : std::views::zip(row, cell)) {
    if (std::isnan(x)) continue;
    present_count += 1;
    row_squared_norm += x * x;
    cell_squared_norm += w * w;
    if (metric == Metric::kEuclidean) sum += (x - w) * (x - w);
    if (metric == Metric::kManhattan) sum += std::abs(x - w);
    if (metric == Metric::kCosine) sum += x * w;
  }
  if (metric == Metric::kCosine) return 1 - sum / std::sqrt(row_squared_norm * cell_squared_norm);
  sum *= static_cast<double>(row.size()) / present_count;
  return metric == Metric::kEuclidean ? std::sqrt(sum) : sum;
}

double ComputeReferenceUpdateWeight(const Grid& grid, Neighbourhood neighbourhood, int bmu,
                                    int cell) {
  const auto [shape, sigma] = neighbourhood;
  const double distance = grid.ComputeDistance(bmu, cell);
  if (distance == 0) return 1;
  if (shape != NeighbourhoodShape::kGaussian && distance > sigma + 1e-9) return 0;
  if (shape == NeighbourhoodShape::kBubble) return 1;
  return std::exp(-distance * distance / (2 * sigma * sigma));
}

double ComputeMaxSearchError(Metric metric, const Matrix& rows, const Matrix& cells,
                             const SearchResult& result) {
  const Table row_table = ToTable(rows);
  const Table cell_table = ToTable(cells);
  double max_error = 0;
  for (std::size_t row = 0; row < row_table.row_count(); ++row) {
    std::vector<double> distances(cell_table.row_count());
    for (std::size_t cell = 0; cell < distances.size(); ++cell) {
      distances[cell] = ComputeReferenceDistance(metric, row_table[row], cell_table[cell]);
    }
    std::vector<double> sorted = distances;
    std::ranges::sort(sorted);
    std::set<std::int32_t> seen;
    for (std::size_t rank = 0; rank < result.k; ++rank) {
      const std::int32_t cell = result.cells[row * result.k + rank];
      const double reported = result.distances[row * result.k + rank];
      if (!seen.insert(cell).second || std::isnan(reported)) return HUGE_VAL;
      // The rounding error of a cosine distance is relative to 1, not to the distance.
      const double error_scale = metric == Metric::kCosine ? 1 : sorted[rank] + 1e-300;
      max_error = std::max({max_error, std::abs(distances.at(cell) - sorted[rank]) / error_scale,
                            std::abs(reported - sorted[rank]) / error_scale});
    }
  }
  return max_error;
}

double ComputeMaxAbsDifference(const Table& a, const Table& b) {
  double max_difference = a.values.size() == b.values.size() ? 0 : HUGE_VAL;
  for (const auto [x, y] : std::views::zip(a.values, b.values)) {
    max_difference = std::isnan(x - y) ? HUGE_VAL : std::max(max_difference, std::abs(x - y));
  }
  return max_difference;
}

Table TrainReferenceBatch(const Model& model, const Table& rows, Table cells) {
  const TrainingConfig& config = model.training.config;
  const Table row_table = NormalizeIfCosine(model.metric, rows);
  for (std::uint32_t epoch = 0; epoch < config.epoch_count; ++epoch) {
    cells = NormalizeIfCosine(model.metric, cells);
    const Neighbourhood neighbourhood{
        config.neighbourhood,
        EvaluateReferenceSchedule(config.sigma, epoch / (config.epoch_count - 1.0))};
    std::vector<double> sums(cells.values.size());
    std::vector<double> weight_sums(cells.values.size());
    for (std::size_t row = 0; row < row_table.row_count(); ++row) {
      const int bmu = FindReferenceBmu(model.metric, row_table[row], cells);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        const double x = row_table[row][i % row_table.width];
        if (std::isnan(x)) continue;
        const double update_weight =
            row_table.ToRowBatch().weight(row) *
            ComputeReferenceUpdateWeight(model.grid, neighbourhood, bmu,
                                         static_cast<int>(i / row_table.width));
        sums[i] += update_weight * x;
        weight_sums[i] += update_weight;
      }
    }
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (weight_sums[i] > 0) cells.values[i] = sums[i] / weight_sums[i];
    }
  }
  return NormalizeIfCosine(model.metric, cells);
}

Table TrainReferenceOnline(const Model& model, const Table& rows, Table cells) {
  const TrainingConfig& config = model.training.config;
  const Table row_table = NormalizeIfCosine(model.metric, rows);
  for (std::uint64_t step = 0; step < config.step_count; ++step) {
    cells = NormalizeIfCosine(model.metric, cells);
    const double t = static_cast<double>(step) / static_cast<double>(config.step_count - 1);
    const std::span<const double> x = row_table[step % row_table.row_count()];
    const int bmu = FindReferenceBmu(model.metric, x, cells);
    for (int cell = 0; std::cmp_less(cell, cells.row_count()); ++cell) {
      const double update_weight =
          EvaluateReferenceSchedule(config.learning_rate, t) *
          ComputeReferenceUpdateWeight(
              model.grid, {config.neighbourhood, EvaluateReferenceSchedule(config.sigma, t)}, bmu,
              cell);
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (!std::isnan(x[i])) cells[cell][i] += update_weight * (x[i] - cells[cell][i]);
      }
    }
  }
  return NormalizeIfCosine(model.metric, cells);
}

}  // namespace som
