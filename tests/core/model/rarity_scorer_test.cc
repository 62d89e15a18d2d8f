#include "core/model/rarity_scorer.h"

#include <gtest/gtest.h>

#include <cstddef>

#include "core/inference/score.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(RarityScorerTest, ScoreIsFractionOfHitsInCellsWithMoreHitsThanBmu) {
  RowGenerator generator(3, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(500));
  const Table rows = generator.GenerateRows(50);
  const Scores combined = ScoreTable(model, rows);
  const Scores rarity = ScoreTable(model, rows, {.method = ScoreMethod::kRarity});
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    const double bmu_hits = model.hits[combined.cells[row]];
    double cumulative_hits = 0;
    for (const double hits : model.hits) cumulative_hits += hits <= bmu_hits ? hits : 0;
    EXPECT_EQ(combined.hits[row], bmu_hits);
    EXPECT_DOUBLE_EQ(combined.rarities[row], cumulative_hits / 500);
    EXPECT_EQ(rarity.scores[row], 1 - combined.rarities[row]);
  }
}

}  // namespace
}  // namespace som
