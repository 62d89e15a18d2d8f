#include "client/lib/row_chunker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace som::client {
namespace {

TEST(RowChunkerTest, BoundsChunkSizeWhenTextLengthIsSkewed) {
  constexpr std::size_t kRowCount = 100'000;
  const std::vector<float> values(2 * kRowCount);
  const std::vector<std::string> empty_texts(kRowCount);
  std::vector<std::string> texts(kRowCount, "a");
  std::fill_n(texts.begin() + 50'000, 100, std::string(100'000, 'b'));
  const RowChunker chunker =
      RowChunker::Create(
          {.values = values, .width = 2, .text_columns = {{1, texts}, {0, empty_texts}}})
          .value();
  std::vector<std::string> sent_texts;
  for (std::size_t chunk = 0; chunk < chunker.chunk_count(); ++chunk) {
    v1::Rows message;
    chunker.CopyChunk(chunk, message);
    EXPECT_LT(message.ByteSizeLong(), kChunkBytes + 1000);
    EXPECT_EQ(chunker.first_row(chunk), sent_texts.size());
    ASSERT_EQ(message.text_columns_size(), 2);
    EXPECT_EQ(message.text_columns(1).column(), 1U);
    sent_texts.append_range(message.text_columns(1).values());
  }
  EXPECT_TRUE(sent_texts == texts);
}

TEST(RowChunkerTest, RejectsInvalidTextColumns) {
  const std::vector<float> values(4);
  const std::vector<std::string> texts = {"a", "b"};
  const auto get_error = [&](std::size_t width, const std::vector<TextColumn>& text_columns) {
    return RowChunker::Create({.values = values, .width = width, .text_columns = text_columns})
        .status()
        .ToString();
  };
  EXPECT_TRUE(get_error(2, {{2, texts}}).contains("less than width (2), got 2"));
  EXPECT_TRUE(get_error(2, {{1, texts}, {1, texts}}).contains("distinct"));
  EXPECT_TRUE(get_error(1, {{0, texts}})
                  .contains("text column 0 must have one entry per row: expected 4, got 2"));
}

}  // namespace
}  // namespace som::client
