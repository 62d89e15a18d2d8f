#include "core/features/row_batch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <variant>

#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(RowBatchTest, SliceKeepsWeightsAndLabelsAligned) {
  const Table table{
      .width = 2, .values = {1, 2, 3, 4, 5, 6}, .weights = {7, 8, 9}, .labels = {"a", "b", "c"}};
  const RowBatch slice = table.ToRowBatch().Slice(1, 100);
  EXPECT_THAT(std::get<1>(slice.values), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(slice.weights, ElementsAre(8, 9));
  EXPECT_THAT(slice.labels, ElementsAre("b", "c"));
}

}  // namespace
}  // namespace som
