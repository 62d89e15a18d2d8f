#include "core/io/rows_decoder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <variant>

#include "core/features/column_reader.h"
#include "core/features/row_batch.h"
#include "som/v1/rows.pb.h"
#include "tests/core/proto_test_util.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

std::string GetRowsDecodeError(const std::string& text) {
  return RowsDecoder(kMaxColumnCount).Decode(ParseTextProto<v1::Rows>(text)).status().ToString();
}

TEST(RowsDecoderTest, DoesNotCopyValues) {
  const auto message = ParseTextProto<v1::Rows>("width: 2 floats: [1, 2, 3, 4]");
  const RowBatch rows = *RowsDecoder(kMaxColumnCount).Decode(message);
  EXPECT_EQ(rows.size(), 2);
  EXPECT_EQ(std::get<0>(rows.values).data(), message.floats().data());
}

TEST(RowsDecoderTest, ValuesWithoutWidthFormOneRow) {
  EXPECT_EQ(
      RowsDecoder(kMaxColumnCount).Decode(ParseTextProto<v1::Rows>("doubles: [1, 2, 3]"))->width,
      3);
}

TEST(RowsDecoderTest, RetainsColumnsAcrossMessagesUntilReplaced) {
  RowsDecoder decoder(kMaxColumnCount);
  const auto decode_columns = [&](const std::string& text) {
    return decoder.Decode(ParseTextProto<v1::Rows>(text))->column_names;
  };
  EXPECT_THAT(decode_columns("features: ['a', 'b']"), ElementsAre("a", "b"));
  EXPECT_THAT(decode_columns("doubles: [1, 2, 3, 4]"), ElementsAre("a", "b"));
  EXPECT_THAT(decode_columns("width: 2"), ElementsAre("a", "b"));
  EXPECT_THAT(decode_columns("features: ['b', 'a']"), ElementsAre("b", "a"));
  EXPECT_THAT(decode_columns("width: 3"), ElementsAre());
}

TEST(RowsDecoderTest, InvalidMessageErrorNamesCause) {
  EXPECT_THAT(GetRowsDecodeError("floats: 1 doubles: 1"), HasSubstr("both floats and doubles"));
  EXPECT_THAT(GetRowsDecodeError("width: 2 floats: [1, 2, 3]"), HasSubstr("value count 3"));
  EXPECT_THAT(GetRowsDecodeError("width: 2 features: 'a'"), HasSubstr("width is 2"));
  EXPECT_THAT(GetRowsDecodeError("features: ['a', 'a']"), HasSubstr("twice"));
  EXPECT_THAT(GetRowsDecodeError("floats: 1 weights: [1, 1]"), HasSubstr("2 weights"));
  EXPECT_THAT(GetRowsDecodeError("width: 5"), HasSubstr("--max-features"));
  EXPECT_THAT(GetRowsDecodeError("floats: [1, 2, 3, 4, 5]"), HasSubstr("--max-features"));
}

TEST(RowsDecoderTest, ErrorRowIndexIsRelativeToStreamStart) {
  RowsDecoder decoder(kMaxColumnCount);
  ASSERT_TRUE(decoder.Decode(ParseTextProto<v1::Rows>("width: 1 floats: [1, 2, 3]")).ok());
  EXPECT_THAT(decoder.Decode(ParseTextProto<v1::Rows>("floats: [1, 2] weights: [1, -1]"))
                  .status()
                  .ToString(),
              HasSubstr("row 4"));
}

TEST(RowsDecoderTest, DecodesPlainAndDictionaryEncodedText) {
  const auto message = ParseTextProto<v1::Rows>(R"(
      width: 3 floats: [nan, 1, nan, 404, 2, nan]
      text_columns { column: 0 values: ["ok", ""] }
      text_columns { column: 2 values: ["DE", "FR", "US"] indices: [2, 0] })");
  RowsDecoder decoder(kMaxColumnCount);
  const RowBatch rows = decoder.Decode(message).value();
  EXPECT_EQ(ColumnReader(rows, 0).ReadCategory(0), "ok");
  EXPECT_EQ(ColumnReader(rows, 0).ReadCategory(1), "404");
  EXPECT_EQ(ColumnReader(rows, 2).ReadCategory(0), "US");
  EXPECT_EQ(ColumnReader(rows, 2).ReadCategory(1), "DE");
  // Unlike the column names, text applies to one message only.
  EXPECT_TRUE(decoder.Decode(ParseTextProto<v1::Rows>("floats: [1, 2, 3]"))->text_columns.empty());
}

TEST(RowsDecoderTest, InvalidTextColumnErrorNamesCause) {
  const auto get_error = [](const std::string& text_columns) {
    return GetRowsDecodeError("width: 2 floats: [1, 2, 3, 4] " + text_columns);
  };
  EXPECT_THAT(get_error("text_columns { column: 2 values: ['a', 'b'] }"),
              HasSubstr("below the width 2, got column 2"));
  EXPECT_THAT(get_error("text_columns { column: 1 values: ['a', 'b'] } text_columns { column: 1 "
                        "values: ['a', 'b'] }"),
              HasSubstr("ascending"));
  EXPECT_THAT(get_error("text_columns { values: 'a' }"), HasSubstr("1 entries for 2 rows"));
  EXPECT_THAT(get_error("text_columns { values: ['a', 'b', 'c'] }"),
              HasSubstr("3 entries for 2 rows"));
  EXPECT_THAT(get_error("text_columns { values: 'a' indices: 0 }"),
              HasSubstr("1 entries for 2 rows"));
  EXPECT_THAT(get_error("text_columns { values: 'a' indices: [0, 1] }"),
              HasSubstr("index 1, but only 1 values"));
}

}  // namespace
}  // namespace som
