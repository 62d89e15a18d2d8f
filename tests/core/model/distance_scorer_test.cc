#include "core/model/distance_scorer.h"

#include <gtest/gtest.h>

#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(DistanceScorerTest, ScoreIsBmuDistance) {
  RowGenerator generator(3, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(500));
  const Table rows = generator.GenerateRows(50);
  EXPECT_EQ(ScoreTable(model, rows, {.method = ScoreMethod::kDistance}).scores,
            ScoreTable(model, rows).distances);
}

}  // namespace
}  // namespace som
