#include "core/search/search_planner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/base/limits.h"
#include "core/base/random.h"
#include "core/features/pca.h"
#include "core/search/cell_blocks.h"

namespace som {
namespace {

constexpr std::array<std::size_t, 5> kAxisCounts = {8, 16, 32, 48, kMaxAxes};

// Estimates the cost of searching one row, in vector multiply-adds.
class CostModel {
 public:
  explicit CostModel(const Matrix& cells)
      : cell_count_(static_cast<double>(cells.row_count())),
        width_(static_cast<double>(cells.width())) {}

  double EstimateUnprunedCost() const {
    return cell_count_ * width_ / lane_count_ + EstimateSelectionCost() +
           EstimateExactDistanceCost();
  }
  double EstimateQuantizedScanCost() const {
    return cell_count_ * EstimateQuantizedCellCost() + EstimateExactDistanceCost();
  }
  // Blocks are scanned one row at a time, which is slower than the multi-row kernel, and slower
  // again when a block exceeds the cache.
  double EstimateBlockCost(const QuantizedCodebook& quantized) const {
    return (1.5 + width_ / 256) * static_cast<double>(quantized.block_tables.block_size) *
           EstimateQuantizedCellCost();
  }
  double EstimateBlockPruningCost(const QuantizedCodebook& quantized, double visited_block_count,
                                  double exact_count) const {
    return static_cast<double>(quantized.block_tables.centroids.cell_count()) *
               EstimateQuantizedCellCost() +
           visited_block_count * EstimateBlockCost(quantized) +
           (1 + exact_count) * EstimateExactDistanceCost() + 100;
  }
  double EstimateFilterCost(std::size_t axis_count, double exact_count) const {
    const auto count = static_cast<double>(axis_count);
    const double sketch_cost = width_ * (std::ceil(count / lane_count_) + 0.5) + 150;
    // A high `exact_count` indicates a weak bound, for which real rows tend to need even more exact
    // distances than the probes.
    return sketch_cost + cell_count_ * (count + 1) / lane_count_ + EstimateSelectionCost() +
           exact_count * (1 + exact_count / 64) * EstimateExactDistanceCost();
  }

 private:
  double EstimateQuantizedCellCost() const { return (0.62 * width_ + 2.5) / lane_count_; }
  double EstimateSelectionCost() const { return 200 + 2 * cell_count_ / lane_count_; }
  double EstimateExactDistanceCost() const { return 4 * width_ / lane_count_ + 70; }

  double cell_count_;
  double width_;
  double lane_count_ = static_cast<double>(GetVectorLaneCount());
};

Matrix CopyFirstRows(const Matrix& rows, std::size_t count) {
  return {rows.width(), rows.values().first(std::min(count, rows.row_count()) * rows.width())};
}

// Returns the per-dimension median of a small sample of cells. Unlike the mean, it is robust to
// outliers.
Matrix EstimateCenter(const Matrix& cells) {
  std::array<float, 7> values{};
  Matrix center(1, cells.width());
  for (std::size_t dimension = 0; dimension < cells.width(); ++dimension) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = cells[(2 * i + 1) * cells.row_count() / (2 * values.size())][dimension];
    }
    std::ranges::sort(values);
    center[0][dimension] = values[values.size() / 2];
  }
  return center;
}

// Measures search methods on representative rows.
class ProbeRunner {
 public:
  ProbeRunner(const Matrix& cells, const Matrix& probes)
      : cells_(cells), probe_count_(probes.row_count()) {
    for (std::size_t i = 0; i < probe_count_; ++i) rows_[i] = probes[i].data();
  }

  // Returns the mean number of exact distances per row with `filter`, over the first `row_count`
  // probes.
  double MeasureFilter(const LowerBoundFilter& filter, std::size_t row_count = kMaxProbeRows) {
    row_count = std::min(row_count, probe_count_);
    const FilterSearchStats stats = SearchWithFilter(filter, cells_.values(), Metric::kEuclidean,
                                                     MakeBatch(), (1U << row_count) - 1);
    const std::size_t searched_count = row_count - std::popcount(stats.skipped_mask);
    return static_cast<double>(stats.exact_distance_count) /
           static_cast<double>(std::max<std::size_t>(searched_count, 1));
  }

  struct QuantizedCostPerRow {
    double visited_block_count = 0;
    double exact_count = 0;
    double unresolved_fraction = 0;
  };
  QuantizedCostPerRow MeasureQuantizedSearch(const QuantizedCodebook& quantized) {
    const QuantizedSearchStats stats =
        SearchQuantized(quantized, cells_.values(), Metric::kEuclidean, MakeBatch());
    const auto row_count = static_cast<double>(probe_count_);
    return {.visited_block_count = static_cast<double>(stats.visited_block_count) / row_count,
            .exact_count = static_cast<double>(stats.exact_distance_count) / row_count,
            .unresolved_fraction = std::popcount(stats.unresolved_mask) / row_count};
  }

  // Returns a quantization radius that few rows exceed. A larger radius increases the quantization
  // step, so the margin grows only with the dispersion of the rows' distances from `center`.
  float EstimateQuantizationRadius(const Matrix& center) const {
    std::array<float, kMaxProbeRows> distances{};
    for (std::size_t i = 0; i < probe_count_; ++i) {
      distances[i] = ComputeDistance(Metric::kEuclidean, {rows_[i], center.width()}, center[0]);
    }
    std::ranges::sort(std::span(distances).first(probe_count_));
    const float upper_quantile = distances[probe_count_ * 7 / 8];
    return upper_quantile *
           std::min(4.0F, 1.5F * std::pow(upper_quantile / distances[probe_count_ / 2], 3.0F));
  }

 private:
  QueryBatch MakeBatch() {
    return {.rows = std::span(rows_).first(probe_count_),
            .cells = bmus_.data(),
            .distances = distances_.data()};
  }

  const Matrix& cells_;
  std::size_t probe_count_;
  std::array<const float*, kMaxProbeRows> rows_{};
  std::array<std::int32_t, kMaxProbeRows> bmus_{};
  std::array<float, kMaxProbeRows> distances_{};
};

// Returns synthetic rows at `distance` from randomly chosen cells.
Matrix MakeSyntheticProbes(const Matrix& cells, Metric metric, double distance) {
  const bool is_cosine = metric == Metric::kCosine;
  if (is_cosine) distance = std::tan(std::acos(std::max(1 - distance, 0.01)));
  Matrix probes(kMaxProbeRows, cells.width());
  Random random(0);
  const double step = distance / std::sqrt(cells.width());
  for (std::size_t i = 0; i < kMaxProbeRows; ++i) {
    std::ranges::transform(
        cells[random.NextIndex(cells.row_count())], probes[i].begin(), [&](float value) {
          return static_cast<float>(value + (random.NextDouble() < 0.5 ? step : -step));
        });
    if (is_cosine) NormalizeVector(probes[i]);
  }
  return probes;
}

// Discards the block tables of `quantized` unless they reduce the cost. Returns the estimated cost
// of the quantized search.
double TuneBlockPruning(const CostModel& cost_model, ProbeRunner& probe_runner,
                        QuantizedCodebook& quantized) {
  // Unresolved rows are too few to fill row blocks, which doubles their cost.
  const double fallback_cost = 2 * cost_model.EstimateUnprunedCost();
  if (quantized.max_visited_blocks > 0) {
    const auto [visited_block_count, exact_count, unresolved_fraction] =
        probe_runner.MeasureQuantizedSearch(quantized);
    if (const double cost =
            cost_model.EstimateBlockPruningCost(quantized, visited_block_count, exact_count);
        cost < cost_model.EstimateQuantizedScanCost()) {
      quantized.max_visited_blocks =
          1 + static_cast<std::size_t>(fallback_cost / cost_model.EstimateBlockCost(quantized));
      return cost + unresolved_fraction * fallback_cost;
    }
    quantized.max_visited_blocks = 0;
    quantized.block_tables = {};
  }
  return cost_model.EstimateQuantizedScanCost() +
         probe_runner.MeasureQuantizedSearch(quantized).unresolved_fraction * fallback_cost;
}

SearchPlan FindCheapestPlan(const Matrix& cells, std::size_t map_width, const Matrix& probes,
                            std::size_t expected_row_count,
                            absl::FunctionRef<const Matrix&()> get_axes) {
  const CostModel cost_model(cells);
  ProbeRunner probe_runner(cells, probes);
  const Matrix center = EstimateCenter(cells);
  const float radius = probe_runner.EstimateQuantizationRadius(center);
  QuantizedCodebook quantized;
  // With fewer cells, the quantized codebook would be mostly padding.
  if (cells.row_count() >= PackedMatrix::kPanelSize) {
    const CellBlocks blocks = MakeCellBlocks(cells, map_width);
    quantized = QuantizeCodebook(cells, blocks, center, radius);
    if (!quantized.empty() && expected_row_count > 2 * blocks.centroids.row_count())
      BuildBlockTables(cells, blocks, quantized);
  }
  const double quantized_cost =
      quantized.empty() ? HUGE_VAL : TuneBlockPruning(cost_model, probe_runner, quantized);

  std::optional<LowerBoundFilter> best_filter;
  double min_cost = std::min(quantized_cost, cost_model.EstimateUnprunedCost());
  for (const std::size_t axis_count : kAxisCounts) {
    if (cost_model.EstimateFilterCost(axis_count, 1) >= min_cost ||
        axis_count > get_axes().row_count())
      break;
    LowerBoundFilter filter =
        MakeLowerBoundFilter(cells, center, CopyFirstRows(get_axes(), axis_count));
    // A weak filter is slow to evaluate, and three rows suffice to reject it.
    if (cost_model.EstimateFilterCost(axis_count, probe_runner.MeasureFilter(filter, 3) / 3) >=
        min_cost)
      continue;
    if (const double cost =
            cost_model.EstimateFilterCost(axis_count, probe_runner.MeasureFilter(filter));
        cost < min_cost) {
      min_cost = cost;
      best_filter = std::move(filter);
    }
  }
  if (best_filter)
    return {.pruning_config = {.axis_count = best_filter->axes.cell_count()},
            .filter = *std::move(best_filter)};
  SearchPlan plan{.filter = MakeLowerBoundFilter(cells, center, {})};
  if (quantized_cost <= min_cost) {
    plan.pruning_config = {.quantization_radius = radius,
                           .max_visited_blocks = quantized.max_visited_blocks,
                           .map_width = map_width};
    plan.quantized_codebook = std::move(quantized);
  }
  return plan;
}

}  // namespace

SearchPlan ChooseSearchPlan(const Matrix& cells, std::size_t map_width, Metric metric,
                            const Matrix& axes, const Matrix& probes,
                            std::size_t expected_row_count) {
  if (metric == Metric::kManhattan) return {};
  return FindCheapestPlan(cells, map_width, probes, expected_row_count,
                          [&]() -> const Matrix& { return axes; });
}

SearchPlan ChooseSearchPlan(const Matrix& cells, std::size_t map_width, Metric metric,
                            double typical_distance) {
  if (metric == Metric::kManhattan) return {};
  std::optional<Matrix> axes;
  return FindCheapestPlan(cells, map_width, MakeSyntheticProbes(cells, metric, typical_distance),
                          kMaxRows, [&]() -> const Matrix& {
                            return axes ? *axes : axes.emplace(ComputePrincipalAxes(cells).axes);
                          });
}

SearchPlan MakeSearchPlan(const Matrix& cells, const PruningConfig& config) {
  const Matrix center = EstimateCenter(cells);
  const Matrix axes = config.axis_count == 0
                          ? Matrix()
                          : CopyFirstRows(ComputePrincipalAxes(cells).axes, config.axis_count);
  SearchPlan plan{.pruning_config = config, .filter = MakeLowerBoundFilter(cells, center, axes)};
  if (config.quantization_radius == 0) return plan;
  const CellBlocks blocks = MakeCellBlocks(cells, config.map_width);
  plan.quantized_codebook = QuantizeCodebook(cells, blocks, center, config.quantization_radius);
  if (!plan.quantized_codebook.empty() && config.max_visited_blocks > 0) {
    BuildBlockTables(cells, blocks, plan.quantized_codebook);
    plan.quantized_codebook.max_visited_blocks = config.max_visited_blocks;
  }
  return plan;
}

}  // namespace som
