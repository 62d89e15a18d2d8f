#include "core/search/quantized_search.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>

#include "core/base/matrix.h"
#include "core/search/cell_blocks.h"
#include "core/search/index.h"
#include "core/search/quantized_codebook.h"
#include "tests/core/search/search_test_util.h"

namespace som {
namespace {

class QuantizedSearchTest : public SimdTargetTest {};

INSTANTIATE_TEST_SUITE_P(, QuantizedSearchTest,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

// Quantization error is largest for values halfway between two quantization steps.
TEST_P(QuantizedSearchTest, FindsBmuAtMaxQuantizationError) {
  for (const std::size_t width : {1, 2, 9, 40}) {
    std::mt19937_64 engine(width);
    const auto make_midpoint_values = [&](std::size_t row_count) {
      Matrix values(row_count, width);
      for (float& value : values.values()) {
        value = static_cast<float>(engine() % (400 / width / width + 4)) +
                (engine() % 2 == 0 ? 0.499F : 0.501F);
      }
      return values;
    };
    const Matrix cells = make_midpoint_values(4);  // One cell per lane, so every row is resolved.
    const Matrix rows = make_midpoint_values(kBatchRows * 50);
    const SearchResult expected = Index(cells, Metric::kEuclidean).Search(rows);
    // A distant center gives large norms, for which the rounding margin of the sums is smallest.
    for (const float offset : {0.0F, std::floor(31'000 / std::sqrt(static_cast<float>(width)))}) {
      Matrix center(1, width);
      std::ranges::fill(center[0], offset);
      const QuantizedCodebook quantized =
          QuantizeCodebook(cells, MakeCellBlocks(cells, 1), center, QuantizedCodebook::kRadius);
      for (std::size_t row = 0; row < rows.row_count(); ++row) {
        const float* values = rows[row].data();
        std::int32_t cell = -1;
        float distance = 0;
        const QueryBatch batch{.rows = {&values, 1}, .cells = &cell, .distances = &distance};
        ASSERT_EQ(
            SearchQuantized(quantized, cells.values(), Metric::kEuclidean, batch).unresolved_mask,
            0);
        ASSERT_EQ(cell, expected.cells[row]) << width << ' ' << offset << ' ' << row;
      }
    }
  }
}

TEST_P(QuantizedSearchTest, ResolvesDuplicateCellsInSameLane) {
  Matrix cells = MakeSmoothCodebook(1, 256, 3);
  for (const std::size_t duplicate : {48, 112, 208}) {
    std::ranges::copy(cells[16], cells[duplicate].begin());
  }
  const CellBlocks blocks = MakeCellBlocks(cells, 1);
  QuantizedCodebook quantized = QuantizeCodebook(cells, blocks, Matrix(1, 3), 1000);
  BuildBlockTables(cells, blocks, quantized);
  const float* row = cells[16].data();
  std::array<std::int32_t, 3> nearest_cells{};
  std::array<float, 3> distances{};
  const QueryBatch batch{
      .rows = {&row, 1}, .k = 3, .cells = nearest_cells.data(), .distances = distances.data()};
  EXPECT_EQ(SearchQuantized(quantized, cells.values(), Metric::kEuclidean, batch).unresolved_mask,
            0);
  EXPECT_EQ(nearest_cells, (std::array{16, 48, 112}));
}

}  // namespace
}  // namespace som
