#include "core/model/cell_labels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(CellLabelsTest, AssignsMajorityLabel) {
  const Model model =
      TrainModelOrDie({.values = {0, 1, 2, 20, 20}, .labels = {"2", "0", "0", "z", ""}},
                      MakeOptionsWithCodebook({.values = {1, 20, 15}}));
  EXPECT_THAT(model.labels.names, ElementsAre("0", "2", "z"));
  EXPECT_THAT(model.labels.majority_labels, ElementsAre(0, 2, kNoLabel));
  EXPECT_THAT(model.labels.majority_fractions, ElementsAre(2.0F / 3, 1, 0));
  EXPECT_THAT(model.labels.source_cells, ElementsAre(0, 1, 1));
}

}  // namespace
}  // namespace som
