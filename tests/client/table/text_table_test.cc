#include <gtest/gtest.h>

#include <algorithm>
#include <format>
#include <random>
#include <string>
#include <string_view>

#include "tests/client/table/table_test_util.h"

namespace som::client {
namespace {

using namespace std::string_view_literals;

TEST(TextTableTest, ParsesSameRowsFromEveryDialect) {
  for (const std::string_view table : {
           "a,b\n1.5,2\n-3,40\n"sv,
           "a,b\n1.5,2\n-3,40"sv,
           "a,b\r\n1.5,2\r\n-3,40\r\n"sv,
           "a,b\r1.5,2\r-3,40\r"sv,
           "\uFEFFa,b\n1.5,2\n-3,40\n"sv,
           "a;b\n1.5;2\n-3;40\n"sv,
           "a;b\n1,5;2\n-3;40\n"sv,
           "a\tb\n1,5\t2\n-3\t40\n"sv,
           "a|b\n1.5|2\n-3|40\n"sv,
           "  a   b\n 1.5\t2 \n-3  40\n"sv,
           "\"a\",\"b\"\n\"1.5\",\"2\"\n\"-3\",\"40\"\n"sv,
           "a,b\n\"1,5\",2\n-3,40\n"sv,
           " a , \"b\" \n 1.5 ,\t2\n-3\u00A0, 40 \n"sv,
           "a,b\n+1.5,2.\n\u22123,4E1\n"sv,
           "a,b,\n1.5,2,\n-3,40,\n"sv,
           "a,b\n1.5,2,\n-3,40,,\n"sv,
           "a,b,,\n1.5,2\n-3,40\n"sv,
           "\n,\na,b\n\n1.5,2\n,\n  \n-3,40\n\n"sv,
           "Sales, by month, in 2024\n\na,b\n1.5,2\n-3,40\n"sv,
           "Sales,\na,b\n1.5,2\n-3,40\n"sv,
           "sep=;\na;b\n1,5;2\n-3;40\n"sv,
           "# made today\na,b\n1.5,2\n# a remark\n-3,40\n"sv,
           "# a b\n1.5 2\n-3 40\n"sv,
           "# a,b\n1.5,2\n-3,40\n"sv,
           ",a,b\n7,1.5,2\n3,-3,40\n"sv,
           "Unnamed: 0,a,b\n0,1.5,2\n1,-3,40\n"sv,
           "\"\",\"a\",\"b\"\n\"1\",1.5,2\n\"2\",-3,40\n"sv,
           "\"a\" \"b\"\n\"7\" 1.5 2\n\"3\" -3 40\n"sv,
           "a,b\n1,1.5,2\n2,-3,40\n"sv,
           "day,a,b\n2024-01-31,1.5,2\n2024-02-01,-3,40\n"sv,
           "\xFF\xFE"
           "a\0,\0b\0\n\0"
           "1\0.\0"
           "5\0,\0"
           "2\0\n\0-\0"
           "3\0,\0"
           "4\0"
           "0\0"sv,
       }) {
    EXPECT_EQ(ParseTable(table), "a b | 1.5 2 | -3 40") << table;
  }
}

TEST(TextTableTest, ReadsTextColumnsAsTextAndExcludesDates) {
  EXPECT_EQ(
      ParseTable("day,a,note,b\n2024-01-31,1.5,\"x,\n\"\"y\"\"\",2\n2024-02-01,-3,5\" nail,40\n"),
      "a note b | 1.5 <x,\n\"y\"> 2 | -3 <5\" nail> 40");
}

TEST(TextTableTest, ExcludesDatesWithMonthNames) {
  EXPECT_EQ(
      ParseTable("a|b|c|month|street|x\n"
                 "Jan 31, 2024|31 January 2024|31/Jan/2024:12:30:00 +0000|May|101 Market St|1\n"),
      "month street x | <May> <101 Market St> 1");
}

TEST(TextTableTest, TextIsMissingOnlyIfEmptyOrListed) {
  const std::string table = "country,a\nNA,NA\n-,1\n,2\nnull,3\n";
  const std::string expected = "country a | <NA> nan | <-> 1 | <> 2 | <null> 3";
  EXPECT_EQ(ParseTable(table), expected);
  EXPECT_EQ(ParseTable(table, {.model_features = {"country", "a"}, .categorical_indices = {0}}),
            expected);
  EXPECT_EQ(ParseTable(table + "DE,4\n", {.format = {.missing_tokens = {"-"}}}),
            "country a | <NA> nan | <> 1 | <> 2 | <null> 3 | <DE> 4");
}

TEST(TextTableTest, ForcedTypeOverridesServedAndInferredType) {
  const std::string table = "code,size\n007,small\n7,large\n";
  EXPECT_EQ(ParseTable(table), "code size | 7 <small> | 7 <large>");
  const std::string expected_text_rows = "code size | <007> <small> | <7> <large>";
  EXPECT_EQ(ParseTable(table, {.roles = {.forced = {.categorical = {"CODE"}}}}),
            expected_text_rows);
  const FeatureList served_features{.names = {"code"}, .categorical_indices = {0}};
  EXPECT_EQ(ParseTable(table, {.roles = {.served_features = served_features}}), expected_text_rows);
  EXPECT_EQ(ParseTable(table, {.roles = {.forced = {.numeric = {"code"}},
                                         .served_features = served_features}}),
            ParseTable(table));
  EXPECT_TRUE(IsErrorContaining(ParseTable(table, {.roles = {.forced = {.numeric = {"size"}}}}),
                                "line 2, column \"size\": expected a number"));
  EXPECT_TRUE(IsErrorContaining(
      ParseTable(table, {.roles = {.forced = {.categorical = {"code"}, .numeric = {"code"}}}}),
      "both --categorical and --numeric"));
}

TEST(TextTableTest, RejectsTextThatIsNotUtf8) {
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,city\n1,K\xF6ln\n"),
                                R"(line 2, column "city": "K\xf6ln" is not UTF-8)"));
}

TEST(TextTableTest, ReadsTableWithoutNumbers) {
  EXPECT_EQ(ParseTable("a,b\nx,y\n\nz,y\n"), "a b | <x> <y> | <z> <y>");
  EXPECT_TRUE(IsErrorContaining(ParseTable("x,y\nz,y\n"), "line 1 could be a header or a row"));
  EXPECT_EQ(ParseTable("x,y\nz,y\n", {.format = {.has_header = false}}),
            "f0 f1 | <x> <y> | <z> <y>");
}

TEST(TextTableTest, ColumnNamesOptionStatesColumnOrder) {
  const ReadConfig config{.format = {.column_names = {"b", "a"}}, .model_features = {"a", "b"}};
  EXPECT_EQ(ParseTable("1,2\n", config), "a b | 2 1");
  EXPECT_EQ(ParseTable("a,b\n1,2\n", config), "a b | 1 2");
  EXPECT_TRUE(IsErrorContaining(ParseTable("1,2,3\n", config),
                                "--columns has 2 names, but the table has 3 columns"));
}

TEST(TextTableTest, UsesDefaultColumnNamesWithoutHeader) {
  EXPECT_EQ(ParseTable("1,2\n3,4\n"), "f0 f1 | 1 2 | 3 4");
  EXPECT_EQ(ParseTable("1,5;2,5\n3,5;4\n"), "f0 f1 | 1.5 2.5 | 3.5 4");
  EXPECT_EQ(ParseTable("1,cat,2\n3,dog,4\n"), "f0 f1 f2 | 1 <cat> 2 | 3 <dog> 4");
  EXPECT_EQ(ParseTable("NA,NA,cat\n3,4,dog\n"), "f0 f1 f2 | nan nan <cat> | 3 4 <dog>");
  EXPECT_EQ(ParseTable("My data\n1,2,3\n4,5,6\n"), "f0 f1 f2 | 1 2 3 | 4 5 6");
  EXPECT_EQ(ParseTable("My data,\n1,2\n"), "f0 f1 | 1 2");
  EXPECT_EQ(ParseTable("sep=,\n1,2\n"), "f0 f1 | 1 2");
  EXPECT_EQ(ParseTable("7\n"), "f0 | 7");
}

TEST(TextTableTest, ReadsSingleColumn) {
  EXPECT_EQ(ParseTable("petal length\n1.5\n2\n"), "petal length | 1.5 | 2");
  EXPECT_TRUE(IsErrorContaining(ParseTable("x\n1,5\n2,5\n"), "--decimal comma"));
  EXPECT_EQ(ParseTable("x\n1,5\n2,5\n", {.format = {.decimal_mark = ','}}), "x | 1.5 | 2.5");
}

TEST(TextTableTest, DetectsNumericHeaderOrReportsAmbiguity) {
  EXPECT_EQ(ParseTable(",0,1\n0,5,6\n"), "0 1 | 5 6");
  EXPECT_TRUE(ParseTable("0,1\n" + RepeatText("0.5,7\n", 10)).starts_with("0 1 | 0.5 7"));
  const std::string years = "2019,2020,2021\n" + RepeatText("5,1,7\n", 10);
  EXPECT_TRUE(IsErrorContaining(ParseTable(years), "--header or --no-header"));
  EXPECT_TRUE(
      ParseTable(years, {.format = {.has_header = true}}).starts_with("2019 2020 2021 | 5"));
  EXPECT_TRUE(ParseTable(years, {.format = {.has_header = false}}).starts_with("f0 f1 f2 | 2019"));
  EXPECT_TRUE(
      ParseTable(years, {.model_features = {"2021", "2019"}}).starts_with("2021 2019 | 7 5"));
}

TEST(TextTableTest, RejectsAmbiguousNumericHeaderInTraining) {
  for (const std::string& table : {
           std::string("country,2019,2020\nChad,5,1\nPeru,3,8\n"),
           "country,1990,2000,2015\n" + RepeatText("Chad,5,9000,7\nPeru,9000,1,9000\n", 5),
           "400,5;410,2;433,9\n" + RepeatText("0,1;0,7;0,3\n0,2;0,1;0,9\n", 5),
           "0,1,2\n" + RepeatText("5,1,7\n3,4,5\n", 5),
           "0,1\n" + RepeatText("5,1\n", 10),
           "0\n" + RepeatText("0.5\n", 10),
       }) {
    EXPECT_TRUE(IsErrorContaining(ParseTable(table), "line 1 could be a header or a row")) << table;
  }
}

TEST(TextTableTest, TreatsTypicalFirstRowAsData) {
  EXPECT_EQ(ParseTable("1879,1955\n1912,1954\n"), "f0 f1 | 1879 1955 | 1912 1954");
  EXPECT_TRUE(ParseTable("0,1\n" + RepeatText("1,0\n0,1\n", 5)).starts_with("f0 f1 | 0 1"));
  EXPECT_TRUE(
      ParseTable("1,2,900\n" + RepeatText("1,2,4\n", 10)).starts_with("f0 f1 f2 | 1 2 900"));
  const std::string outlier = "70,80,99\n" + RepeatText("1,2,4\n", 10);
  EXPECT_TRUE(
      ParseTable(outlier, {.model_features = {"a", "b", "c"}}).starts_with("a b c | 70 80 99"));
}

TEST(TextTableTest, DoesNotSplitSingleColumnAtDecimalComma) {
  EXPECT_TRUE(IsErrorContaining(ParseTable("1,5\n3,05\n"), "line 2 could be one number or two"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("-0,5\n3,1\n"), "line 1 could be one number or two"));
  EXPECT_EQ(ParseTable("1,5\n3,05\n", {.format = {.decimal_mark = ','}}), "f0 | 1.5 | 3.05");
  EXPECT_EQ(ParseTable("1,5\n3,05\n", {.format = {.separator = ','}}), "f0 f1 | 1 5 | 3 5");
}

TEST(TextTableTest, ReadsBooleansAsOneAndZero) {
  EXPECT_EQ(ParseTable("a,b\nTrue,2\nFALSE,3\n,4\n"), "a b | 1 2 | 0 3 | nan 4");
  EXPECT_EQ(ParseTable("true,false\nfalse,true\n"), "f0 f1 | 1 0 | 0 1");
}

TEST(TextTableTest, ExcludesAllMultiIndexLevels) {
  EXPECT_EQ(ParseTable(",,a,\n0,7,1.5,3\n0,8,2,4\n"), "a column4 | 1.5 3 | 2 4");
}

TEST(TextTableTest, StripsZeroFractionFromIntegerLabel) {
  EXPECT_EQ(ParseTable("a,y\n5,1.0\n6,1\n7,-1.0\n8,v1.0\n9,1.10\n", {.roles = {.label = "y"}}),
            "a | 5 =1 | 6 =1 | 7 =-1 | 8 =v1.0 | 9 =1.10");
}

TEST(TextTableTest, ParsesMissingAndInfiniteValuesCaseInsensitively) {
  EXPECT_EQ(ParseTable("a,b\nNA,1\nna,2\nNAN,3\n,4\n#N/A,5\nNULL,6\n-INF,7\nInfinity,8\n"),
            "a b | nan 1 | nan 2 | nan 3 | nan 4 | nan 5 | nan 6 | -inf 7 | inf 8");
  EXPECT_EQ(ParseTable("a,b\n?,-999\n1,2\n", {.format = {.missing_tokens = {"?", "-999"}}}),
            "a b | nan nan | 1 2");
}

TEST(TextTableTest, RejectsAmbiguousAndFormattedNumbers) {
  EXPECT_TRUE(IsErrorContaining(ParseTable("a;b\n1,234;5\n"),
                                "line 2, column \"a\": \"1,234\" is ambiguous"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a;b\n1.234;5\n"), "--decimal point"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n\"1,234\",5\n"), "ambiguous"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a;b\n1.234;5,5\n"), "\"1.234\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n\"1,234.5\",5\n"), "thousands separators"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n$5,1\n$6,2\n"), "\"$5\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n5%,1\n6%,2\n"), "\"5%\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n1,1\n+-6,2\n"), "\"+-6\""));
  EXPECT_EQ(ParseTable("a;b\n1,234;0,125\n"), "a b | 1.234 0.125");
  EXPECT_EQ(ParseTable("a;b\n1,234;5\n", {.format = {.decimal_mark = ','}}), "a b | 1.234 5");
}

TEST(TextTableTest, ReportsLineAndColumnOfMalformedNumber) {
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n1,2.x\n3,4\n"), "line 2, column \"b\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a\noops\n3\n4\n"), "line 2, column \"a\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("1,2.x\n3,4\n5,6\n"), "line 1, column \"f1\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("1.x\n3\n4\n"), "line 1, column \"f0\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n1,?\n2,?\n3,4\n"), "line 2, column \"b\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b,c\r\n\r\n1,2,\"x\r\ny\"\r\n3,4o,z\r\n"),
                                "line 5, column \"b\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\r\n" + RepeatText("1,2\r\n", 60'000) + "1,O\r\n"),
                                "line 60002,"));
}

TEST(TextTableTest, RejectsNumericColumnMisclassifiedAsText) {
  const std::string table = "a,b\n1,oops\n" + RepeatText("1,\n", 2000) + "1,2\n1,3\n";
  EXPECT_TRUE(IsErrorContaining(ParseTable(table), "line 2, column \"b\""));
}

TEST(TextTableTest, RejectsWrongFieldCountAndUnclosedQuote) {
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n1,2\n3\n"), "line 3: expected 2 fields, got 1"));
  EXPECT_TRUE(
      IsErrorContaining(ParseTable("a,b\n1,2\n3,4,5\n6,7\n"), "line 3: expected 2 fields, got 3"));
  EXPECT_TRUE(
      IsErrorContaining(ParseTable("1,2\n3,4,5\n6,7,8\n"), "line 1: expected 3 fields, got 2"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n1,\"x\n2,y\n"), "line 2: unclosed quote"));
}

TEST(TextTableTest, RejectsLabeledTotalsRowOnlyIfSumMatches) {
  EXPECT_TRUE(IsErrorContaining(ParseTable("who,a\nx,1\ny,2.5\nTotal,3.5\n"),
                                "line 4 contains the totals"));
  EXPECT_EQ(ParseTable("who,a\nShell,1\nBP,2.5\nTotal,2\n"),
            "who a | <Shell> 1 | <BP> 2.5 | <Total> 2");
}

TEST(TextTableTest, RejectsUnlabeledTotalsInLastRow) {
  const std::string table = "who,a,b\nx,1,20\ny,2.5,30\nz,2,25\n";
  EXPECT_TRUE(IsErrorContaining(ParseTable(table + ",5.5,75\n"), "line 5 contains the totals"));
  EXPECT_TRUE(IsErrorContaining(ParseTable(table + "Summe,,75\n\n"), "line 5 contains the totals"));
  EXPECT_TRUE(
      IsErrorContaining(ParseTable("1,2,7\n1,3,7\n1,2,7\n3,7,7\n"), "line 4 contains the totals"));
  EXPECT_TRUE(ParseTable(table + "w,5.5,75\nv,1,2\n").ends_with("| <w> 5.5 75 | <v> 1 2"));
  EXPECT_TRUE(ParseTable("1,0\n0,1\n0,0\n1,1\n").ends_with("| 1 1"));
  EXPECT_TRUE(ParseTable("1,2,7\n1,3,7\n1,2,7\n3,1,7\n").ends_with("| 3 1 7"));
}

TEST(TextTableTest, AcceptsGeometricSequenceResemblingTotals) {
  std::string table = "bytes,seconds\n";
  for (int bytes = 1; bytes <= 4096; bytes *= 2) table += std::to_string(bytes) + ",0.5\n";
  EXPECT_TRUE(ParseTable(table).ends_with("| 4096 0.5"));
}

TEST(TextTableTest, UnitsRowOptionSkipsOnlyNonNumericRow) {
  const ReadConfig with_units_row{.format = {.has_units_row = true}};
  for (const std::string units : {",°C,kW", "UTC,[%],(m/s)", "-,m,"}) {
    const std::string table = "time,a,b\n" + units + "\n12:00,1,2\n13:00,3,4\n";
    EXPECT_TRUE(IsErrorContaining(ParseTable(table), "specify --units-row")) << units;
    EXPECT_EQ(ParseTable(table, with_units_row), "a b | 1 2 | 3 4") << units;
  }
  EXPECT_EQ(ParseTable("a,b\n1,2\n", with_units_row), "a b | 1 2");
}

TEST(TextTableTest, ReportsCauseOfUnreadableFile) {
  EXPECT_TRUE(IsErrorContaining(ParseTable(""), "empty"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("\x1F\x8B\x08..."), "gzip"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a\0,\0b\0\n\0"sv), "UTF-16"));
  EXPECT_TRUE(
      IsErrorContaining(ParseTable("a,b\n12:30,2024-01-31\n", {.format = {.has_header = true}}),
                        "no numeric or text column"));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,a\n1,2\n"), "columns 1 and 2 are both named \"a\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("caf\xE9,b\n1,2\n"), "--encoding"));
  EXPECT_EQ(ParseTable("caf\xE9,b\n1,2\n", {.format = {.encoding = "latin1"}}), "café b | 1 2");
}

TEST(TextTableTest, LineNumbersIncludeSkippedLines) {
  EXPECT_TRUE(IsErrorContaining(
      ParseTable("1,2\r\n3\r\na,b\r\n1,2\r\n3,x\r\n", {.format = {.skip_line_count = 2}}),
      "line 5, column \"b\""));
}

TEST(TextTableTest, AppliesColumnRoles) {
  const std::string table = "a,w,kind,b,c\n1,2,cat,3,4\n5,0.5,NA,6,7\n";
  EXPECT_EQ(ParseTable(table, {.roles = {.label = "KIND", .weight = "w", .ignored = {"b,c"}}}),
            "a | 1 *2 =cat | 5 *0.5 =");
  EXPECT_TRUE(
      IsErrorContaining(ParseTable(table, {.roles = {.label = "class"}}), "no column \"class\""));
  EXPECT_TRUE(
      IsErrorContaining(ParseTable(table, {.roles = {.weight = "kind"}}), "expected a weight"));
  EXPECT_EQ(ParseTable(",a\n7,1\n", {.roles = {.forced = {.kept = {"column1"}}}}),
            "column1 a | 7 1");
}

TEST(TextTableTest, MatchesModelFeaturesByName) {
  const ReadConfig config{.roles = {.passthrough = {"id"}}, .model_features = {"a", "=b"}};
  EXPECT_EQ(ParseTable("'=b,id,junk,A\n2,007,1.x,1\n", config), "a =b | 1 2 +007");
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,id\n1,2\n", config), "no column \"=b\""));
  EXPECT_TRUE(IsErrorContaining(ParseTable("a,b\n1,2\n", {.model_features = {"a", "A"}}), "\"A\""));
}

TEST(TextTableTest, MatchesByPositionIfTableOrModelHasNoNames) {
  EXPECT_EQ(ParseTable("1,2,cat\n", {.model_features = {"a", "b"}}), "a b | 1 2");
  EXPECT_EQ(ParseTable("12:30,1,cat\n", {.model_features = {"a", "b"}, .categorical_indices = {1}}),
            "a b | 1 <cat>");
  EXPECT_EQ(ParseTable("1,cat,id1\n", {.model_features = {"f0", "f1"}, .categorical_indices = {1}}),
            "f0 f1 | 1 <cat>");
  EXPECT_TRUE(IsErrorContaining(
      ParseTable("1,id1,cat\n", {.model_features = {"a", "b"}, .categorical_indices = {1}}),
      "--ignore"));
  EXPECT_EQ(ParseTable("1,\n", {.model_features = {"a", "b"}}), "a b | 1 nan");
  EXPECT_EQ(ParseTable(",x,y\n0,1,2\n", {.model_features = {"f0", "f1"}}), "f0 f1 | 1 2");
  EXPECT_EQ(ParseTable("9,1,2\n", {.model_features = {"f1", "f2"}}), "f1 f2 | 1 2");
  EXPECT_TRUE(IsErrorContaining(ParseTable("1,2,3\n", {.model_features = {"f0", "f1"}}),
                                "has 2 features, but the table has 3"));
}

TEST(TextTableTest, ReportsInvalidRowsIndividuallyInInference) {
  EXPECT_EQ(ParseTable("a,b\nx,1\n2,3\n4\n\"5,6\n7,8\n,\n", {.model_features = {"a", "b"}}),
            "a b | line 2, column \"a\": expected a number, got \"x\" | 2 3"
            " | line 4: expected 2 fields, got 1: \"4\" | line 5: unclosed quote"
            " | 7 8 | nan nan");
}

TEST(TextTableTest, BlankLineInSingleColumnIsMissingValueInInference) {
  const ReadConfig config{.model_features = {"a"}};
  EXPECT_EQ(ParseTable("\na\n\n1\n \n2\n", config), "a | nan | 1 | nan | 2");
  EXPECT_EQ(ParseTable("\r\n1\r\n\r\n2\r\n\r\n", config), "a | nan | 1 | nan | 2 | nan");
  EXPECT_EQ(ParseTable("a\n\n1\n\n2\n"), "a | 1 | 2");
}

TEST(TextTableTest, ParsesDoublesExactlyAcrossBufferBoundaries) {
  std::mt19937_64 generator(1);
  std::lognormal_distribution<double> distribution(0, 50);
  std::string table = "a,note\r\n";
  std::string expected = "a";
  for (int row = 0; row < 20'000; ++row) {
    const double value = distribution(generator);
    table += std::format("{},\"say \"\"{}\"\"\r\n\"\r\n", value, row);
    expected += std::format(" | {}", value);
  }
  EXPECT_TRUE(ParseTable(table, {.roles = {.ignored = {"note"}}}) == expected);
}

}  // namespace
}  // namespace som::client
