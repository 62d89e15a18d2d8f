#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "tests/client/table/table_test_util.h"

namespace som::client {
namespace {

std::string ParseJsonLines(std::initializer_list<std::string_view> lines,
                           const ReadConfig& config = {}) {
  std::string content;
  for (const std::string_view line : lines) content += std::string(line) + '\n';
  return ParseTable(content, config);
}

TEST(JsonLinesTableTest, FlattensObjectsAndNumericArrays) {
  EXPECT_EQ(ParseJsonLines(
                {R"({"geo": {"country": "NA", "at": [1.5, 2]}, "ok": true, "tags": ["a"]})",
                 R"({"tags": [], "ok": false, "geo": {"at": [3, null], "country": "\u00e9"}})"}),
            "geo.country geo.at.0 geo.at.1 ok | <NA> 1.5 2 1 | <é> 3 nan 0");
}

TEST(JsonLinesTableTest, AcceptsByteOrderMarkCrlfAndBlankLines) {
  EXPECT_EQ(ParseTable("\uFEFF\r\n {\"a\":1}\r\n\r\n\uFEFF{\"a\":2}"), "a | 1 | 2");
  EXPECT_EQ(ParseTable("{\"a\":\"\xE9\"}\n", {.format = {.encoding = "latin1"}}), "a | <é>");
}

TEST(JsonLinesTableTest, AbsentKeyAndNullAreMissing) {
  EXPECT_EQ(ParseJsonLines({R"({"a": 1, "geo": null, "unused": null})",
                            R"({"a": null, "geo": {"c": "x"}})", "{}"}),
            "a geo.c | 1 <> | nan <x> | nan <>");
}

TEST(JsonLinesTableTest, FindsKeyThatFirstOccursInLastLine) {
  const std::string content = RepeatText("{\"a\":1}\n", 50'000) + R"({"a":2,"late":3})";
  const std::string result = ParseTable(content);
  EXPECT_TRUE(result.starts_with("a late | 1 nan |") && result.ends_with("| 2 3"));
  EXPECT_TRUE(ParseTable(content, {.model_features = {"a", "LATE"}}).ends_with("| 1 nan | 2 3"));
  EXPECT_TRUE(ParseTable(content, {.roles = {.passthrough = {"late"}}, .model_features = {"a"}})
                  .ends_with("| 1 + | 2 +3"));
}

TEST(JsonLinesTableTest, InfersTypeOfStringsAsInCsv) {
  EXPECT_EQ(ParseJsonLines({R"({"a": "1.5", "time": "2024-01-31T12:00:00Z"})", R"({"a": "NA"})"}),
            "a | 1.5 | nan");
}

TEST(JsonLinesTableTest, CategoricalFeatureReadsAnyValueAsText) {
  EXPECT_EQ(ParseJsonLines({R"({"a": 200.0})", R"({"a": "007"})", R"({"a": true})",
                            R"({"a": ["x", 1]})", R"({"a": 18446744073709551615})"},
                           {.roles = {.forced = {.categorical = {"a"}}}}),
            R"(a | <200> | <007> | <true> | <["x",1]> | <18446744073709551615>)");
}

TEST(JsonLinesTableTest, AppliesColumnRoles) {
  EXPECT_EQ(ParseJsonLines({R"({"a": 1, "w": 2, "y": 1.0, "meta": {"b": 3, "c": "x"}})"},
                           {.roles = {.label = "y", .weight = "w", .ignored = {"meta"}}}),
            "a | 1 *2 =1");
}

TEST(JsonLinesTableTest, InvalidLineFailsTrainingAndOnlyItsRowInInference) {
  for (const auto& [line, expected_error] :
       std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {R"({"a": 1)", "line 2: expected one JSON object per line"},
           {R"({"a": 1} {"a": 2})", "line 2: expected one JSON object per line"},
           {R"({"a": NaN})", "write null"},
           {"7", "not an object"},
           {"// comment", "not an object"},
           {R"({"a": 1},)", "trailing comma"},
           {"{}\r{}", "LF or CRLF"},
           {"{\"a\": \"\xE9\"}", "--encoding"},
           {R"({"a": 1, "a": 2})", R"(line 2: key "a" occurs twice)"},
           {R"({"a": "-"})", R"(line 2, column "a": expected a number, got "-")"},
           {R"({"a": {"b": 1}})", R"(line 2, column "a": expected a number, got "{"b":1}")"},
           {R"({"a": [1]})", R"(line 2, column "a": expected a number, got "[1]")"},
       }) {
    EXPECT_TRUE(
        IsErrorContaining(ParseJsonLines({R"({"a": 5})", line, R"({"a": 6})"}), expected_error));
    const std::string result =
        ParseJsonLines({R"({"a": 5})", line, R"({"a": 6})"}, {.model_features = {"a"}});
    EXPECT_TRUE(result.starts_with("a | 5 | line 2") && result.contains(expected_error) &&
                result.ends_with("| 6"))
        << result;
  }
}

TEST(JsonLinesTableTest, ReportsHowToConvertOtherJson) {
  EXPECT_TRUE(IsErrorContaining(ParseJsonLines({R"([{"a": 1}, {"a": 2}])"}), "jq -c '.[]'"));
  EXPECT_TRUE(IsErrorContaining(ParseJsonLines({"[", R"(  {"a": 1})", "]"}), "jq -c '.[]'"));
  EXPECT_TRUE(IsErrorContaining(ParseJsonLines({"{", R"(  "a": 1)", "}"}), "jq -c ."));
  EXPECT_TRUE(
      IsErrorContaining(ParseJsonLines({"[1,2,3]", "[4,5,6]"}), "one JSON object per line"));
  EXPECT_TRUE(IsErrorContaining(ParseJsonLines({R"(1, "b": 2})", R"({"a": 1})"}),
                                "line 1: expected one JSON"));
}

TEST(JsonLinesTableTest, TextTableMayStartWithBraceOrBracket) {
  EXPECT_EQ(ParseTable("{a-1},12:30,2\n{b-2},12:31,3\n"), "f0 f2 | <{a-1}> 2 | <{b-2}> 3");
  EXPECT_EQ(ParseTable("[s],[m]\n1,2\n"), "[s] [m] | 1 2");
}

}  // namespace
}  // namespace som::client
