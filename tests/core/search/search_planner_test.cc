#include <gtest/gtest.h>

#include "core/base/matrix.h"
#include "core/search/index.h"
#include "tests/core/search/search_test_util.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(SearchPlannerTest, ChoosesProjectionForLowRankDataButNotForNoise) {
  const Matrix low_rank = ToMatrix(MakeRandomTable(5, 1024, 200, 5, 0.05));
  EXPECT_GT(Index(low_rank, 32, Metric::kEuclidean, 1.0).pruning_config().axis_count, 0);
  const Matrix noise = ToMatrix(MakeRandomTable(5, 1024, 64));
  const PruningConfig config = Index(noise, 32, Metric::kEuclidean, 20.0).pruning_config();
  EXPECT_EQ(config.axis_count, 0);
  EXPECT_EQ(config.max_visited_blocks, 0);
}

TEST(SearchPlannerTest, ChoosesBlockPruningForSmoothCodebook) {
  EXPECT_GT(Index(MakeSmoothCodebook(64, 64, 12), 64, Metric::kEuclidean, 1.0)
                .pruning_config()
                .max_visited_blocks,
            0);
}

}  // namespace
}  // namespace som
