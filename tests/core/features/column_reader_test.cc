#include "core/features/column_reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/limits.h"
#include "core/features/row_batch.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Returns a table of one value, which has both `text` and `number`.
Table MakeSingleValueTable(const std::string& text, double number) {
  Table table = AppendTextColumn({.width = 0}, "value", {text});
  table.values = {number};
  return table;
}

std::optional<double> ReadAsNumber(const std::string& text, double number = kNaN) {
  return ColumnReader(MakeSingleValueTable(text, number).ToRowBatch(), 0).ReadNumber(0);
}

std::string ReadAsCategory(const std::string& text, double number = kNaN) {
  return std::string(
      ColumnReader(MakeSingleValueTable(text, number).ToRowBatch(), 0).ReadCategory(0));
}

TEST(ColumnReaderTest, ParsesTextAsNumber) {
  EXPECT_EQ(ReadAsNumber("-1.5e3"), -1500);
  EXPECT_EQ(ReadAsNumber(" 7\t"), 7);
  EXPECT_EQ(ReadAsNumber("+7"), 7);
  EXPECT_EQ(ReadAsNumber("7", 8), 7);
  for (const char* text : {"-", "7 kg", "1,5", "0x10", "seven"})
    EXPECT_EQ(ReadAsNumber(text), std::nullopt) << text;
}

TEST(ColumnReaderTest, EmptyTextSelectsNumber) {
  EXPECT_EQ(ReadAsNumber("", 8), 8);
  EXPECT_THAT(ReadAsNumber("").value(), IsNan());
  EXPECT_EQ(ReadAsCategory("", 8), "8");
  EXPECT_EQ(ReadAsCategory(""), "");
}

TEST(ColumnReaderTest, NumberAndItsTextAreOneCategory) {
  EXPECT_EQ(ReadAsCategory("200"), "200");
  EXPECT_EQ(ReadAsCategory("200.0"), "200");
  EXPECT_EQ(ReadAsCategory("", 200), "200");
  EXPECT_EQ(ReadAsCategory("", 100'000), "100000");
  EXPECT_EQ(ReadAsCategory("", -0.0), "0");
  EXPECT_EQ(ReadAsCategory("", 0.1), "0.1");
  EXPECT_EQ(ReadAsCategory("", -std::numeric_limits<double>::max()), "-1.7976931348623157e+308");
  EXPECT_EQ(ReadAsCategory("HTTP/1.0"), "HTTP/1.0");

  const std::array floats = {0.1F};
  const RowBatch rows{.values = std::span<const float>(floats), .width = 1};
  EXPECT_EQ(ColumnReader(rows, 0).ReadCategory(0), "0.1");
}

TEST(ColumnReaderTest, TruncatesLongCategoryAtCharacterBoundary) {
  EXPECT_EQ(ReadAsCategory(std::string(1000, 'a')), std::string(kMaxNameBytes, 'a'));
  const std::string prefix(kMaxNameBytes - 1, 'a');
  EXPECT_EQ(ReadAsCategory(prefix + "€"), prefix);
}

TEST(ColumnReaderTest, ReadsDictionaryEncodedTextOfSlice) {
  const std::array<std::string_view, 2> dictionary = {"DE", "FR"};
  const std::array<std::uint32_t, 3> indices = {0, 1, 0};
  const Table table{.width = 2,
                    .values = {1, kNaN, 2, kNaN, 3, kNaN},
                    .text_columns = {{.column = 1, .values = dictionary, .indices = indices}}};
  const RowBatch slice = table.ToRowBatch().Slice(1);
  EXPECT_FALSE(ColumnReader(slice, 0).has_text());
  EXPECT_EQ(ColumnReader(slice, 0).ReadNumber(0), 2);
  ColumnReader reader(slice, 1);
  EXPECT_TRUE(reader.has_text());
  EXPECT_EQ(reader.ReadCategory(0), "FR");
  EXPECT_EQ(reader.ReadCategory(1), "DE");
}

}  // namespace
}  // namespace som
