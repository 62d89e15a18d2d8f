#include "core/util/column_index.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/core/util/column_matching_test_util.h"

namespace som {
namespace {

TEST(ColumnIndexTest, FollowsSharedMatchingTable) {
  for (const auto& [description, name, columns, expected_matches] : LoadColumnMatchingCases()) {
    const ColumnIndex index(columns);
    EXPECT_THAT(index.FindColumns(name), testing::ElementsAreArray(expected_matches))
        << description;
    EXPECT_EQ(index.HasColumn(name), !expected_matches.empty()) << description;
  }
}

}  // namespace
}  // namespace som
