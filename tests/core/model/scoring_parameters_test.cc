#include "core/model/scoring_parameters.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

TEST(ScoringParametersTest, ValidationRejectsCorruptFields) {
  const Model valid_model = TrainModelOrDie(RowGenerator(2, 1).GenerateRows(100));
  const std::vector<void (*)(ScoringParameters&)> corruptions = {
      [](ScoringParameters& scoring) { scoring.combined.penalties.clear(); },
      [](ScoringParameters& scoring) { scoring.rarity.rarities.pop_back(); },
      [](ScoringParameters& scoring) { scoring.feature_statistics.stddevs[0] = kNaN; },
      [](ScoringParameters& scoring) { scoring.feature_statistics.missing_fractions[0] = 1.5; },
      [](ScoringParameters& scoring) { scoring.feature_statistics.low_fractions.clear(); },
      [](ScoringParameters& scoring) { scoring.false_alarm_rate = 0; },
      [](ScoringParameters& scoring) { scoring.local.reset(); },
      [](ScoringParameters& scoring) { scoring.method = ScoreMethod::kCombined; },
      [](ScoringParameters& scoring) { scoring.rarity.calibration = {}; },
      [](ScoringParameters& scoring) {
        scoring.combined.calibration.sketch.cumulative_weights.pop_back();
      },
      [](ScoringParameters& scoring) {
        std::ranges::reverse(scoring.distance.calibration.sketch.scores);
      },
      [](ScoringParameters& scoring) { scoring.combined.calibration.tail.scale = -1; }};
  for (const auto corrupt : corruptions) {
    Model model = valid_model;
    corrupt(model.scoring);
    EXPECT_FALSE(model.scoring.Validate(model.hits, model.schema).ok());
  }
}

TEST(ScoringParametersTest, ValidationAcceptsUncalibratedParameters) {
  const Model model = TrainModelOrDie(RowGenerator(2, 1).GenerateRows(30));
  EXPECT_TRUE(ScoringParameters().Validate(model.hits, model.schema).ok());
}

TEST(ScoringParametersTest, RejectsContaminationOfOneHalf) {
  EXPECT_FALSE(ValidateScoringOptions({.contamination = 0.5}).ok());
}

}  // namespace
}  // namespace som
