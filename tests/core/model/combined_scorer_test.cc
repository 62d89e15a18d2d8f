#include "core/model/combined_scorer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "core/inference/score.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

double ComputeReferenceIsolation(const Model& model, std::size_t cell) {
  std::vector<std::pair<double, double>> distances_and_hits;
  distances_and_hits.reserve(model.hits.size());
  for (std::size_t other = 0; other < model.hits.size(); ++other) {
    distances_and_hits.emplace_back(
        ComputeDistance(model.metric, model.cells[cell], model.cells[other]), model.hits[other]);
  }
  std::ranges::sort(distances_and_hits);
  const double target_hits = 0.15 * std::reduce(model.hits.begin(), model.hits.end());
  double remaining_hits = target_hits;
  double sum_of_squares = 0;
  for (const auto& [distance, hits] : distances_and_hits) {
    sum_of_squares += std::min(hits, remaining_hits) * distance * distance;
    remaining_hits -= std::min(hits, remaining_hits);
  }
  return std::sqrt(sum_of_squares / target_hits);
}

TEST(CombinedScorerTest, ScoreIsDistancePlusIsolationPenalty) {
  RowGenerator generator(3, 1);
  const Model model = TrainModelOrDie(generator.GenerateRows(500));
  const Table rows = generator.GenerateRows(50);
  const Scores combined = ScoreTable(model, rows, {.method = ScoreMethod::kCombined});
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    EXPECT_NEAR(
        combined.scores[row],
        combined.distances[row] + 0.75 * ComputeReferenceIsolation(model, combined.cells[row]),
        1e-4);
  }
}

TEST(CombinedScorerTest, SampledPenaltiesOnLargeMapMatchReference) {
  const Model model =
      TrainModelOrDie(RowGenerator(2, 1).GenerateRows(10'000), {.width = 50, .height = 50});
  for (std::size_t cell = 0; cell < model.hits.size(); cell += 97) {
    EXPECT_NEAR(
        model.scoring.combined.penalties[cell] / (0.75 * ComputeReferenceIsolation(model, cell)), 1,
        0.05);
  }
}

TEST(CombinedScorerTest, FlagsOutlierWhoseBmuHasMostHits) {
  for (const std::size_t row_count : {50, 2000}) {
    Table table = RowGenerator(2, 1).GenerateRows(row_count / 2);
    table.Append(RepeatRow({4, 4}, row_count / 2));
    const Model model = TrainModelOrDie(table);
    const Scores scores = ScoreTable(model, RepeatRow({40, 40}, 1));
    EXPECT_TRUE(scores.is_anomaly[0]) << row_count;
    EXPECT_LT(
        ComputeDistance(model.metric, model.cells[scores.cells[0]],
                        model.cells[std::ranges::max_element(model.hits) - model.hits.begin()]),
        0.01);
  }
}

TEST(CombinedScorerTest, FlagsAndWarnsAboutOutlierClusterInTrainingData) {
  const Model model = TrainWithOutlierCluster();
  EXPECT_TRUE(IsFlagged(model, {0, 0, 30, 0}));
  EXPECT_TRUE(HasContaminationWarning(model));
  EXPECT_FALSE(HasContaminationWarning(TrainModelOrDie(RowGenerator(4, 1).GenerateRows(5000))));
}

}  // namespace
}  // namespace som
