#include "core/dataset/feature_selection.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(FeatureSelectionTest, ExcludesIdColumnsNotInKeepColumns) {
  const Table base_table = MakeRandomTable(9, 400, 2);
  for (const auto& id_values :
       {MakeArithmeticSequence(400, 1, 1), MakeArithmeticSequence(400, 1.7e9, 0.5),
        MakeArithmeticSequence(400, 1.7e12, 60'000),
        MakeArithmeticSequence(400, 1.7e18, 8.64e13)}) {
    const Table table = AppendColumn(base_table, "id", id_values);
    const Model model = TrainModelOrDie(table, {.scaling = Scaling::kNone});
    EXPECT_THAT(model.schema.features, ElementsAre("f0", "f1"));
    EXPECT_THAT(model.training.warnings, ElementsAre(HasSubstr("column \"id\" looks like")));
    EXPECT_EQ(FindTableBmus(model, {.width = 3, .values = table.values}).cells,
              TrainAndFindBmus(base_table, {.scaling = Scaling::kNone}));
    EXPECT_EQ(TrainModelOrDie(table, {.keep_columns = {"id"}}).schema.features.size(), 3);
  }
}

TEST(FeatureSelectionTest, RetrainingPreservesServedFeatureOrder) {
  TrainingOptions options{.served_schema = FeatureSchema{.features = {"a", "b"}}};
  const Model model =
      TrainModelOrDie({.width = 2, .values = {100, 1, 200, 2}, .columns = {"b", "a"}}, options);
  EXPECT_THAT(model.schema.features, ElementsAre("a", "b"));
  EXPECT_THAT(GetUnscaledCodebook(model)[0],
              ElementsAre(DoubleNear(1.5, 0.6), DoubleNear(150, 60)));

  const Table other_table{.width = 3, .values = {1, 2, 3}, .columns = {"a", "b", "c"}};
  EXPECT_THAT(GetStatusString(TrainAndValidate(other_table, options)),
              HasSubstr("adds the feature \"c\""));
  options.allow_new_features = true;
  EXPECT_THAT(TrainModelOrDie(other_table, options).schema.features, ElementsAre("a", "b", "c"));
}

}  // namespace
}  // namespace som
