#include <gtest/gtest.h>

#include <string>

#include "tests/client/table/table_test_util.h"

namespace som::client {
namespace {

TEST(HeaderTrackerTest, SkipsRepeatedHeader) {
  EXPECT_EQ(ParseTable("a,b\n1,2\na,b\n3,4\n\uFEFFa,b\n5,6\n"), "a b | 1 2 | 3 4 | 5 6");
}

TEST(HeaderTrackerTest, LaterHeaderSetsColumnOrder) {
  const std::string table = "a,kind,b\n1,x,2\nKIND,b,extra,a\ny,4,0,3\na,kind,b\n5,z,6\n";
  const std::string expected = "a kind b | 1 <x> 2 | 3 <y> 4 | 5 <z> 6";
  EXPECT_EQ(ParseTable(table, {.model_features = {"a", "kind", "b"}, .categorical_indices = {1}}),
            expected);
  EXPECT_EQ(ParseTable("a,kind\n1,x\nkind,a\ny,2\nz,3\n"), "a kind | 1 <x> | 2 <y> | 3 <z>");
}

TEST(HeaderTrackerTest, HeaderMayFollowRowsWithoutHeader) {
  EXPECT_EQ(ParseTable("1,2\nb,a\n4,3\n", {.model_features = {"a", "b"}}), "a b | 1 2 | 3 4");
}

TEST(HeaderTrackerTest, OtherRolesFollowTheirColumns) {
  EXPECT_EQ(ParseTable("id,a,w\nx,1,2\nw,a,id\n4,3,y\na,w\n5,6\n",
                       {.roles = {.weight = "w", .passthrough = {"id"}}, .model_features = {"a"}}),
            "a | 1 *2 +x | 3 *4 +y | 5 *6 +");
}

TEST(HeaderTrackerTest, RejectsHeaderThatLacksFeature) {
  EXPECT_EQ(ParseTable("a,b,c\n1,2,3\nb,a,d\n4,5,6\n", {.model_features = {"a", "b", "c"}}),
            "error: line 3 is a header with no column \"c\"");
}

TEST(HeaderTrackerTest, TableWithoutNumbersRequiresExactNames) {
  EXPECT_EQ(ParseTable("a,b\nx,y\nB,A\nb,a\ny,x\n"), "a b | <x> <y> | <B> <A> | <x> <y>");
}

}  // namespace
}  // namespace som::client
