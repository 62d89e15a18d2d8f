#include <gtest/gtest.h>

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "core/util/text.h"
#include "tests/client/table/table_test_util.h"
#include "tests/fuzz/fuzzer.h"

namespace som::client {
namespace {

using namespace std::string_view_literals;

constexpr std::array kTextSeeds = {
    "Title\n\n,a,b,kind\r\n0,1.5,-2e3,\"x,\"\"y\"\"\"\r\n1,NA,+4,z\r\nTotal,1.5,inf,\r\n"sv,
    "a,kind,b\n1,x,2\nb,a,c,kind\n3,4,5,NA\na,kind,b\n6,,7\n"sv,
    "\uFEFFsep=;\n# a;b\n1,5;1.234;\n\u22123;$4;\n"sv,
    "\"a\" \"b\"\n\"1\" 1 2\n\"2\"\t3  4\n"sv,
    "\xFF\xFE"
    "a\0,\0b\0\n\0"
    "1\0,\0"
    "2\0"sv,
};

constexpr std::array kJsonSeeds = {
    "{\"a\":1.5,\"b\":\"2\",\"kind\":\"x\\u00e9\"}\r\n\n{\"a\":null,\"b\":true,\"c\":{\"d\":[1,2e3]}}\n"sv,
    "\uFEFF{\"a\":-1,\"kind\":[\"x\",{}],\"f0\":18446744073709551615}\n{\"A\":[],\"b\":0}"sv,
};

constexpr std::array kNpySeeds = {
    "\x93NUMPY\1\0\x39\0{'descr': '>f2', 'fortran_order': True, 'shape': (2, 2)}\nabcdefgh"sv,
    "\x93NUMPY\2\0\x38\0\0\0{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}\nabcdefgh"sv,
};

void ExpectRowsOrPrintableError(std::string_view input_kind,
                                std::span<const std::string_view> seeds) {
  const std::array<ReadConfig, 6> configs = {{
      {},
      {.format = {.has_header = true, .skip_line_count = 1},
       .roles = {.label = "kind", .weight = "a"}},
      {.model_features = {"a", "b"}},
      {.model_features = {"a", "kind", "b"}, .categorical_indices = {1}},
      {.format = {.column_names = {"a", "kind", "b"}}, .roles = {.forced = {.categorical = {"a"}}}},
      {.format = {.has_header = false},
       .roles = {.passthrough = {"f0"}},
       .model_features = {"f0", "f1"}},
  }};
  Fuzzer fuzzer;
  fuzzer.Run(input_kind, 3000, [&] {
    const std::string_view splice_source = fuzzer.PickElement(seeds);
    const std::string text =
        fuzzer.MutateText(std::string(fuzzer.PickElement(seeds)), splice_source);
    const std::string result = ParseTable(text, fuzzer.PickElement(configs));
    if (!result.starts_with("error: ")) return true;
    EXPECT_EQ(EscapeControlCharacters(result), result) << EscapeControlCharacters(text);
    return false;
  });
}

TEST(TableFuzzTest, NpySeedsAreValid) {
  EXPECT_TRUE(ParseTable(kNpySeeds[0]).starts_with("f0 f1 |"));
  EXPECT_TRUE(ParseTable(kNpySeeds[1]).starts_with("f0 |"));
}

TEST(TableFuzzTest, MutatedTextYieldsRowsOrPrintableError) {
  ExpectRowsOrPrintableError("text tables", kTextSeeds);
}

TEST(TableFuzzTest, MutatedJsonLinesYieldRowsOrPrintableError) {
  ExpectRowsOrPrintableError("JSON Lines", kJsonSeeds);
}

TEST(TableFuzzTest, MutatedNpyYieldsRowsOrPrintableError) {
  ExpectRowsOrPrintableError("arrays", kNpySeeds);
}

}  // namespace
}  // namespace som::client
