#include "core/search/index.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <numeric>
#include <utility>

#include "core/base/parallel.h"
#include "core/search/brute_force_search.h"
#include "core/search/lower_bound_filter.h"
#include "core/search/search_planner.h"
#include "core/simd/distance_table.h"

namespace som {
namespace {

// Calls `body(first, count)` in parallel on batches that partition [0, `row_count`).
template <typename Body>
void ForEachBatch(std::size_t row_count, std::size_t cycles_per_row, const Body& body) {
  ParallelFor((row_count + kBatchRows - 1) / kBatchRows,
              std::min(row_count, kBatchRows) * cycles_per_row,
              [&](std::size_t begin, std::size_t end) {
                for (std::size_t batch = begin; batch < end; ++batch) {
                  body(batch * kBatchRows, std::min(kBatchRows, row_count - batch * kBatchRows));
                }
              });
}

// Calls `callback(row, distances)` with each row's distances to all cells.
template <typename Callback>
void ForEachDistanceRow(const Matrix& rows, const Matrix& cells, Metric metric,
                        const Callback& callback) {
  const PackedMatrix packed_cells = PackedMatrix::FromRows(cells);
  ForEachBatch(rows.row_count(), cells.row_count() * (cells.width() + 16) / 16,
               [&](std::size_t first_row, std::size_t row_count) {
                 Matrix distances;
                 distances.Reshape(row_count, cells.row_count());
                 FillDistances(rows, first_row, packed_cells, metric, distances);
                 for (std::size_t i = 0; i < row_count; ++i) callback(first_row + i, distances[i]);
               });
}

}  // namespace

struct Index::State {
  State(const Matrix& codebook, Metric index_metric, SearchPlan search_plan)
      : cells(codebook.values()),
        width(codebook.width()),
        metric(index_metric),
        plan(std::move(search_plan)) {}

  // Built lazily: for the Euclidean and cosine metrics, only rows with missing values need it.
  const PackedMatrix& GetPackedCells() {
    std::call_once(packed_cells_once,
                   [&] { packed_cells = PackedMatrix::FromRows(Matrix(width, cells)); });
    return packed_cells;
  }

  std::span<const float> cells;
  std::size_t width;
  Metric metric;
  SearchPlan plan;  // Unused for the Manhattan metric.
  std::once_flag packed_cells_once;
  PackedMatrix packed_cells;
};

Index::Index(const Matrix& cells, std::size_t map_width, Metric metric, double typical_distance)
    : state_(std::make_unique<State>(
          cells, metric, ChooseSearchPlan(cells, map_width, metric, typical_distance))) {}

Index::Index(const Matrix& cells, std::size_t map_width, Metric metric, const Matrix& axes,
             const Matrix& probes, std::size_t expected_row_count)
    : state_(std::make_unique<State>(
          cells, metric,
          ChooseSearchPlan(cells, map_width, metric, axes, probes, expected_row_count))) {}

Index::Index(const Matrix& cells, Metric metric, const PruningConfig& config)
    : state_(std::make_unique<State>(cells, metric, MakeSearchPlan(cells, config))) {}

Index::Index(Index&&) noexcept = default;
Index& Index::operator=(Index&&) noexcept = default;
Index::~Index() = default;

const PruningConfig& Index::pruning_config() const { return state_->plan.pruning_config; }

SearchResult Index::Search(const Matrix& rows, const SearchOptions& options) const {
  State& state = *state_;
  const std::size_t query_count =
      options.row_indices.empty() ? rows.row_count() : options.row_indices.size();
  SearchResult result{.k = options.k,
                      .cells = std::vector<std::int32_t>(query_count * options.k),
                      .distances = std::vector<float>(query_count * options.k)};
  ForEachBatch(
      query_count, 100 + state.cells.size() / 32,
      [&](std::size_t first_row, std::size_t row_count) {
        if (options.stop_token.stop_requested()) return;
        std::array<const float*, kBatchRows> batch_rows{};
        for (std::size_t i = 0; i < row_count; ++i) {
          batch_rows[i] =
              rows[options.row_indices.empty() ? first_row + i : options.row_indices[first_row + i]]
                  .data();
        }
        const QueryBatch batch{.rows = std::span(batch_rows).first(row_count),
                               .k = options.k,
                               .cells = &result.cells[first_row * options.k],
                               .distances = &result.distances[first_row * options.k]};
        // Each search method passes the rows that it cannot resolve to the next.
        const QuantizedCodebook& quantized = state.plan.quantized_codebook;
        std::uint64_t remaining_mask = kAllRowsMask;
        if (state.metric != Metric::kManhattan) {
          if (!quantized.empty() && options.k <= kMaxQuantizedK) {
            remaining_mask =
                SearchQuantized(quantized, state.cells, state.metric, batch).unresolved_mask;
          }
          if (remaining_mask != 0)
            remaining_mask = SearchWithFilter(state.plan.filter, state.cells, state.metric, batch,
                                              remaining_mask)
                                 .skipped_mask;
        }
        if (remaining_mask != 0)
          SearchBruteForce(state.GetPackedCells(), state.metric, batch, remaining_mask);
      });
  return result;
}

std::vector<float> ComputeRmsDistanceToNearest(const Matrix& rows, const Matrix& cells,
                                               std::span<const float> weights, Metric metric,
                                               double weight_fraction) {
  const Matrix padded_weights(weights.size(), weights);
  // The cap keeps rounding error from making the target exceed the total weight.
  const auto target_weight = static_cast<float>(
      std::min(weight_fraction, 1 - 1e-5) * std::accumulate(weights.begin(), weights.end(), 0.0));
  std::vector<float> result(rows.row_count());
  ForEachDistanceRow(rows, cells, metric, [&](std::size_t row, std::span<const float> distances) {
    result[row] = ComputeRmsOfSmallest(distances, padded_weights[0], target_weight);
  });
  return result;
}

Matrix ComputePairwiseDistances(const Matrix& rows, const Matrix& cells, Metric metric) {
  Matrix result;
  result.Reshape(rows.row_count(), cells.row_count());
  ForEachDistanceRow(rows, cells, metric, [&](std::size_t row, std::span<const float> distances) {
    std::ranges::copy(distances, result[row].begin());
  });
  return result;
}

}  // namespace som
