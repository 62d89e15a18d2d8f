#include "core/features/feature_schema.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "core/inference/predictor.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"
#include "tests/core/util/column_matching_test_util.h"

namespace som {
namespace {

TEST(FeatureSchemaTest, FindColumnIndicesFollowsSharedMatchingTable) {
  for (const auto& [description, name, columns, expected_matches] : LoadColumnMatchingCases()) {
    SCOPED_TRACE(description);
    const auto indices = FindColumnIndices({&name, 1}, columns);
    if (expected_matches.size() == 1) {
      ASSERT_EQ(GetStatusString(indices), "OK");
      EXPECT_EQ(*indices, expected_matches);
    } else {
      EXPECT_THAT(GetStatusString(indices), StartsWith("INVALID_ARGUMENT"));
    }
  }
}

TEST(FeatureSchemaTest, NoColumnMatchesTwoFeatures) {
  const auto find_indices = [](const std::vector<std::string>& columns) {
    return FindColumnIndices(std::vector<std::string>{"size", "Size"}, columns);
  };
  EXPECT_THAT(GetStatusString(find_indices({"x", "size"})), HasSubstr("no column \"Size\""));
  EXPECT_THAT(GetStatusString(find_indices({"x", "Size"})), HasSubstr("no column \"size\""));
  EXPECT_THAT(GetStatusString(find_indices({"x", "SIZE"})), HasSubstr("no column \"Size\""));
  // The exact match takes its column first, which leaves one candidate for the other feature.
  EXPECT_THAT(find_indices({"Size", "SIZE"}).value(), ElementsAre(1, 0));
}

TEST(FeatureSchemaTest, MatchesColumnsByName) {
  const Model model =
      MakeCalibratedModelFromCells({.width = 2, .values = {0, 9, 9, 0}, .columns = {"a", "b"}});
  const Table shuffled{.width = 3, .values = {0, 7, 9, 9, 7, 0}, .columns = {"B", "other", "a"}};
  EXPECT_THAT(FindTableBmus(model, shuffled).cells, ElementsAre(1, 0));

  const auto get_lookup_status = [&](const Table& rows) {
    return GetStatusString(Predictor(model).FindBmus(rows.ToRowBatch()));
  };
  EXPECT_THAT(get_lookup_status({.values = {1}, .columns = {"a"}}), HasSubstr("no column \"b\""));
  EXPECT_THAT(get_lookup_status({.values = {1}}), HasSubstr("width 1, but the model has 2"));
  EXPECT_THAT(get_lookup_status({.width = 3, .values = {1, 2, 3}, .columns = {"a", "b", "a"}}),
              HasSubstr("\"a\" appears twice"));
}

}  // namespace
}  // namespace som
