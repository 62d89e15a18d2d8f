#include "client/table/csv_writer.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <random>
#include <string>
#include <string_view>

namespace som::client {
namespace {

std::string FormatTextField(std::string_view text) {
  CsvWriter csv;
  csv.WriteText(text).EndRow();
  return csv.text().substr(0, csv.text().size() - 1);
}

TEST(CsvWriterTest, WritesEachFieldType) {
  CsvWriter csv;
  csv.WriteInteger(-1).WriteDouble(100000).WriteDouble(0.1).WriteDouble(
      std::numeric_limits<double>::quiet_NaN());
  csv.WriteBool(true).WriteEmptyFields(2).EndRow();
  EXPECT_EQ(csv.text(), "-1,100000,0.1,,true,,\n");
}

TEST(CsvWriterTest, DoublesRoundTripExactly) {
  std::mt19937_64 generator(1);
  for (int i = 0; i < 10'000; ++i) {
    const auto value = std::bit_cast<double>(generator());
    if (std::isnan(value)) continue;
    CsvWriter csv;
    ASSERT_EQ(std::strtod(csv.WriteDouble(value).text().c_str(), nullptr), value);
  }
}

TEST(CsvWriterTest, EscapesFormulasSeparatorsAndControlCharacters) {
  EXPECT_EQ(FormatTextField("=1+1"), "'=1+1");
  EXPECT_EQ(FormatTextField(" @SUM(A1)"), "' @SUM(A1)");
  EXPECT_EQ(FormatTextField("-2+3"), "'-2+3");
  EXPECT_EQ(FormatTextField("-2.5"), "-2.5");
  EXPECT_EQ(FormatTextField("a;=1"), "\"a;=1\"");
  EXPECT_EQ(FormatTextField("a,\"b\"\nc"), "\"a,\"\"b\"\"\nc\"");
  EXPECT_EQ(FormatTextField("\x1B[2J\r<script>"), "\\x1b[2J\\x0d<script>");
}

}  // namespace
}  // namespace som::client
