#include <gtest/gtest.h>

#include <format>
#include <initializer_list>
#include <string>
#include <string_view>

#include "tests/client/table/table_test_util.h"

// tests/e2e/test_tables.py covers every dtype and memory order, using files written by NumPy.
namespace som::client {
namespace {

std::string MakeNpyFile(std::string_view dtype, std::string_view shape, std::string_view data,
                        std::string_view fortran_order = "False") {
  const std::string header = std::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n",
                                         dtype, fortran_order, shape);
  return std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(header.size()) + '\0' + header +
         std::string(data);
}

TEST(NpyTableTest, ReadsRowMajorAndColumnMajorOrder) {
  EXPECT_EQ(ParseTable(MakeNpyFile("'|i1'", "(2, 3)", "\1\2\3\4\5\xFF")),
            "f0 f1 f2 | 1 2 3 | 4 5 -1");
  EXPECT_EQ(ParseTable(MakeNpyFile("'|u1'", "(2, 3)", "\1\2\3\4\5\xFF", "True")),
            "f0 f1 f2 | 1 3 5 | 2 4 255");
}

TEST(NpyTableTest, OneDimensionalArrayIsColumnUnlessLengthMatchesModel) {
  const std::string array = MakeNpyFile("'|u1'", "(2,)", "\1\2");
  EXPECT_EQ(ParseTable(array), "f0 | 1 | 2");
  EXPECT_EQ(ParseTable(array, {.model_features = {"a", "b"}}), "a b | 1 2");
}

TEST(NpyTableTest, AppliesColumnRoles) {
  EXPECT_EQ(ParseTable(MakeNpyFile("'|u1'", "(1, 3)", "\1\2\3"),
                       {.roles = {.label = "f2", .weight = "f0"}}),
            "f1 | 2 *1 =3");
}

TEST(NpyTableTest, RejectsFileTruncatedAtAnyOffset) {
  const std::string array = MakeNpyFile("'<u2'", "(2, 2)", "abcdefgh");
  for (std::size_t size = 6; size < array.size(); ++size) {
    EXPECT_TRUE(ParseTable(array.substr(0, size)).starts_with("error: file is truncated")) << size;
  }
}

TEST(NpyTableTest, ReportsCauseOfInvalidHeader) {
  for (const auto& [array, expected_error] :
       std::initializer_list<std::pair<std::string, std::string>>{
           {MakeNpyFile("'<f8'", "(18446744073709551615, 9)", ""), "truncated"},
           {MakeNpyFile("'<f8'", "(1, 99999999999)", ""), "99999999999 columns"},
           {MakeNpyFile("'<f8'", "(-1, 2)", ""), "malformed"},
           {MakeNpyFile("'|u1'", "(1, 1)", "ab"), "more data"},
           {MakeNpyFile("'|u1'", "(1, 1, 1)", "a"), "3 dimensions"},
           {MakeNpyFile("'<c16'", "(1,)", ""), "<c16"},
           {MakeNpyFile("'|O'", "(1,)", ""), "|O"},
           {MakeNpyFile("'<f16'", "(1,)", ""), "f16"},
           {MakeNpyFile("[('a', '<f8')]", "(1,)", ""), "named fields"},
       }) {
    const std::string result = ParseTable(array);
    EXPECT_TRUE(result.starts_with("error: ") && result.contains(expected_error)) << result;
  }
}

}  // namespace
}  // namespace som::client
