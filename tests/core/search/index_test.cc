#include "core/search/index.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>
#include <vector>

#include "core/base/matrix.h"
#include "core/search/cell_blocks.h"
#include "tests/core/reference_som.h"
#include "tests/core/search/search_test_util.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

constexpr double kSearchErrorTolerance = 2e-6;
constexpr std::array kSearchMetrics = {Metric::kEuclidean, Metric::kCosine, Metric::kManhattan};

// Query rows and cells drawn from the same distribution.
struct SearchProblem {
  SearchProblem(Table table, std::size_t cell_count, Metric metric, double missing_fraction = 0) {
    const auto split = table.values.begin() + static_cast<std::ptrdiff_t>(cell_count * table.width);
    cells = ToMatrix({.width = table.width, .values = {table.values.begin(), split}});
    rows = ToMatrix(AddMissingValues({.width = table.width, .values = {split, table.values.end()}},
                                     missing_fraction));
    if (metric != Metric::kCosine) return;
    for (std::size_t i = 0; i < cells.row_count(); ++i) NormalizeVector(cells[i]);
    for (std::size_t i = 0; i < rows.row_count(); ++i) NormalizeVector(rows[i]);
  }

  Matrix cells;
  Matrix rows;
};

class IndexTest : public SimdTargetTest {};

INSTANTIATE_TEST_SUITE_P(, IndexTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(IndexTest, MatchesReferenceForBoundarySizesAndOffsets) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    std::mt19937_64 engine(seed);
    const auto choose_value = [&]<typename T>(std::initializer_list<T> values) {
      return values.begin()[engine() % values.size()];
    };
    const std::size_t width = choose_value({1, 2, 3, 7, 15, 16, 17, 33, 64, 65, 130, 300});
    const std::size_t cell_count =
        choose_value({1, 2, 5, 15, 17, 33, 63, 64, 65, 130, 400, 1025, 2100});
    const std::size_t k =
        std::min<std::size_t>(cell_count, choose_value({1, 1, 2, 2, 3, 20, 5000}));
    const Metric metric = kSearchMetrics[seed % 3];
    const double offset = choose_value({0.0, 0.0, 100.0, 1e5});
    const double scale = choose_value({1.0, 1.0, 1e-9, 1e10});
    Table table = MakeRandomTable(seed, cell_count + choose_value({1, 5, 7, 50}), width,
                                  choose_value({0, 2, 12}), choose_value({1.0, 0.01}));
    for (double& value : table.values) value = (value + offset) * scale;
    const SearchProblem problem(table, cell_count, metric, choose_value({0.0, 0.0, 0.02, 0.5}));

    const SearchResult expected = Index(problem.cells, metric).Search(problem.rows, {.k = k});
    EXPECT_LE(ComputeMaxSearchError(metric, problem.rows, problem.cells, expected),
              kSearchErrorTolerance)
        << seed;
    const SearchResult pruned =
        Index(problem.cells, metric, {.axis_count = choose_value({1UZ, 8UZ, 16UZ, 48UZ, 64UZ})})
            .Search(problem.rows, {.k = k});
    EXPECT_EQ(pruned.cells, expected.cells) << seed;
    EXPECT_EQ(pruned.distances, expected.distances) << seed;

    // The radii range from one that excludes half of the rows and cells to one whose quantization
    // step cannot distinguish any.
    const double typical_distance =
        ComputeDistance(Metric::kEuclidean, problem.cells[0], problem.cells[cell_count / 2]);
    for (const double radius : {0.7, 3.0, 300.0, 1e5}) {
      const PruningConfig config{
          .quantization_radius = static_cast<float>(radius * typical_distance),
          .max_visited_blocks = choose_value({0UZ, 0UZ, 3UZ, 1024UZ, 1024UZ}),
          .map_width = choose_value({0UZ, 1UZ, 7UZ, 32UZ})};
      const SearchResult quantized =
          Index(problem.cells, metric, config).Search(problem.rows, {.k = k});
      EXPECT_EQ(quantized.cells, expected.cells) << seed << ' ' << radius;
      EXPECT_EQ(quantized.distances, expected.distances) << seed << ' ' << radius;
    }
  }
}

TEST_P(IndexTest, BlockPruningMatchesUnprunedSearch) {
  using MapSize = std::pair<std::size_t, std::size_t>;
  for (const auto& [map_width, map_height] :
       {MapSize{1, 90}, {90, 1}, {13, 7}, {32, 32}, {131, 127}}) {
    const Matrix cells = MakeSmoothCodebook(map_width, map_height, 2 + map_width % 4);
    std::mt19937_64 engine(map_width);
    Matrix rows(200, cells.width());
    for (std::size_t row = 0; row < rows.row_count(); ++row) {
      // Every eighth row is so distant that thousands of cells are within its search radius.
      std::normal_distribution<float> noise(0, row % 8 == 0 ? 200 : 0.7);
      std::ranges::transform(cells[engine() % cells.row_count()], rows[row].begin(),
                             [&](float value) { return value + noise(engine); });
    }
    for (const std::size_t k : {1, 2, 3}) {
      const SearchResult expected = Index(cells, Metric::kEuclidean).Search(rows, {.k = k});
      for (const float radius : {30.0F, 1000.0F, 10'000.0F}) {
        const SearchResult pruned = Index(cells, Metric::kEuclidean,
                                          {.quantization_radius = radius,
                                           .max_visited_blocks = CellBlocks::kMaxBlockCount,
                                           .map_width = map_width})
                                        .Search(rows, {.k = k});
        EXPECT_EQ(pruned.cells, expected.cells) << map_width << ' ' << k << ' ' << radius;
        EXPECT_EQ(pruned.distances, expected.distances) << map_width << ' ' << k << ' ' << radius;
      }
    }
  }
}

TEST_P(IndexTest, DistinguishesCloseCellsInDistantCluster) {
  Table table = MakeRandomTable(1, 300, 20);
  for (std::size_t row = 150; row < 300; ++row) {
    for (double& value : table[row]) value += 1e6;
  }
  const SearchProblem problem(table, 200, Metric::kEuclidean);
  for (const std::size_t axis_count : {0, 8}) {
    const SearchResult result = Index(problem.cells, Metric::kEuclidean, {.axis_count = axis_count})
                                    .Search(problem.rows, {.k = 2});
    EXPECT_LE(ComputeMaxSearchError(Metric::kEuclidean, problem.rows, problem.cells, result),
              kSearchErrorTolerance);
  }
}

TEST_P(IndexTest, FindsBmuWhenProductsUnderflow) {
  const Matrix cells(1, std::array{2.9e-23F, 2.5e-23F, 0.0F, -1.0F, -1.0F});
  EXPECT_EQ(Index(cells, Metric::kEuclidean).Search(Matrix(1, cells[0])).cells[0], 0);
}

TEST_P(IndexTest, TieResolvesToLowerCellIndex) {
  constexpr std::size_t kDistinctCellCount = 37;
  for (const Metric metric : kSearchMetrics) {
    const SearchProblem problem(MakeRandomTable(2, kDistinctCellCount + 60, 10), kDistinctCellCount,
                                metric, 0.05);
    Matrix cells(3500, 10);
    for (std::size_t i = 0; i < cells.row_count(); ++i) {
      std::ranges::copy(problem.cells[i % kDistinctCellCount], cells[i].begin());
    }
    for (const PruningConfig config :
         {PruningConfig{},
          {.axis_count = 8},
          {.quantization_radius = 20},
          {.quantization_radius = 20, .max_visited_blocks = CellBlocks::kMaxBlockCount}}) {
      const SearchResult result = Index(cells, metric, config).Search(problem.rows, {.k = 2});
      for (std::size_t i = 0; i < result.cells.size(); i += 2) {
        EXPECT_LT(result.cells[i], kDistinctCellCount);
        EXPECT_EQ(result.cells[i + 1], result.cells[i] + kDistinctCellCount);
      }
    }
  }
}

TEST_P(IndexTest, SingleRowResultMatchesBatchResult) {
  for (const Metric metric : kSearchMetrics) {
    const SearchProblem problem(MakeRandomTable(3, 400, 40, 3, 0.1), 300, metric, 0.02);
    const Index index(problem.cells, 20, metric, 0.1);
    const SearchResult batch_result = index.Search(problem.rows);
    for (std::uint32_t row = 0; row < problem.rows.row_count(); ++row) {
      const SearchResult single_result = index.Search(problem.rows, {.row_indices = {&row, 1}});
      EXPECT_EQ(single_result.cells[0], batch_result.cells[row]);
      EXPECT_EQ(single_result.distances[0], batch_result.distances[row]);
    }
  }
}

TEST_P(IndexTest, PairwiseAndRmsDistancesMatchReference) {
  for (const Metric metric : kSearchMetrics) {
    const SearchProblem problem(MakeRandomTable(4, 1100 + 7, 5), 1100, metric);
    std::vector<float> weights(1100);
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(i % 5);
    const Matrix distance_matrix = ComputePairwiseDistances(problem.rows, problem.cells, metric);
    const std::vector<float> rms_distances =
        ComputeRmsDistanceToNearest(problem.rows, problem.cells, weights, metric, 0.1502);

    for (std::size_t row = 0; row < distance_matrix.row_count(); ++row) {
      std::vector<std::pair<double, double>> sorted;
      for (std::size_t cell = 0; cell < distance_matrix.width(); ++cell) {
        sorted.emplace_back(ComputeDistance(metric, problem.rows[row], problem.cells[cell]),
                            weights[cell]);
        ASSERT_NEAR(distance_matrix[row][cell], sorted.back().first, 1e-5);
      }
      std::ranges::sort(sorted);
      const double target_weight = 0.1502 * 2200;
      double cumulative_weight = 0;
      double squared_sum = 0;
      for (const auto& [distance, weight] : sorted) {
        squared_sum += std::min(weight, target_weight - cumulative_weight) * distance * distance;
        cumulative_weight = std::min(target_weight, cumulative_weight + weight);
      }
      EXPECT_NEAR(rms_distances[row], std::sqrt(squared_sum / target_weight), 1e-5);
    }
  }
}

}  // namespace
}  // namespace som
