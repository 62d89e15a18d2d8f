#include "client/table/record_splitter.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "absl/strings/str_replace.h"

namespace som::client {
namespace {

// A quote that is not closed within this limit is a literal character, so that it cannot consume
// the rest of the file.
constexpr std::size_t kMaxQuotedBytes = std::size_t{1} << 20;

bool IsLineTerminator(char c) { return c == '\n' || c == '\r'; }

std::size_t CountLineBreaks(std::string_view text) {
  return static_cast<std::size_t>(
      std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')));
}

// Advances `offset` eight bytes at a time, at most to the next separator or control character.
std::size_t SkipOrdinaryBytes(std::string_view text, std::size_t offset, char separator) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kByteBroadcast = 0x0101010101010101;
  const auto find_bytes_below = [](std::uint64_t word, std::uint64_t bound) {
    return (word - kByteBroadcast * bound) & ~word & kByteBroadcast * 0x80;
  };
  const std::uint64_t separators = kByteBroadcast * static_cast<unsigned char>(separator);
  for (std::uint64_t word = 0; offset + sizeof word <= text.size(); offset += sizeof word) {
    std::memcpy(&word, text.data() + offset, sizeof word);
    const std::uint64_t match_mask =
        find_bytes_below(word ^ separators, 1) | find_bytes_below(word, ' ');
    if (match_mask != 0) return offset + std::countr_zero(match_mask) / 8;
  }
  return offset;
}

std::size_t FindClosingQuote(std::string_view text, std::size_t start_offset) {
  std::size_t offset = text.find('"', start_offset);
  while (offset != std::string_view::npos && text.substr(offset).starts_with("\"\"")) {
    offset = text.find('"', offset + 2);
  }
  return offset;
}

}  // namespace

std::size_t Record::GetTrimmedFieldCount() const {
  std::size_t field_count = fields.size();
  while (field_count > 0 && fields[field_count - 1].empty()) --field_count;
  return field_count;
}

std::size_t RecordSplitter::SkipPadding(std::string_view text, std::size_t offset) const {
  while (offset < text.size() && IsPadding(text[offset])) ++offset;
  return offset;
}

void RecordSplitter::ConsumeLine(std::string_view& text, std::size_t offset) {
  after_carriage_return_ = text.substr(offset).starts_with('\r');
  text.remove_prefix(std::min(offset + 1, text.size()));
  ++line_number_;
}

void RecordSplitter::SkipBlankLines(std::string_view& text) {
  while (!text.empty()) {
    if (std::exchange(after_carriage_return_, false) && text.front() == '\n') text.remove_prefix(1);
    const std::size_t offset = SkipPadding(text, 0);
    if (keeps_blank_lines_ || offset == text.size() || !IsLineTerminator(text[offset])) return;
    ConsumeLine(text, offset);
    after_blank_line_ = true;
  }
}

RecordSplitter::QuoteResult RecordSplitter::ParseQuotedField(std::string_view text,
                                                             StreamState stream_state,
                                                             std::size_t& offset,
                                                             Record& record) const {
  const std::size_t closing_offset =
      FindClosingQuote(text.substr(0, offset + kMaxQuotedBytes), offset + 1);
  if (closing_offset == std::string_view::npos) {
    const bool may_close =
        stream_state == StreamState::kOpen && text.size() < offset + kMaxQuotedBytes;
    if (may_close) return QuoteResult::kNeedMoreData;
    record.has_unclosed_quote = true;
    return QuoteResult::kLiteral;
  }
  std::string_view field = text.substr(offset + 1, closing_offset - offset - 1);
  const std::size_t end =
      separator_ == ' ' ? closing_offset + 1 : SkipPadding(text, closing_offset + 1);
  if (end < text.size() && !IsFieldTerminator(text[end])) {
    record.has_unclosed_quote |= CountLineBreaks(field) > 0;
    return QuoteResult::kLiteral;
  }
  if (field.contains('"')) {
    field = record.unescaped_fields.emplace_front(
        absl::StrReplaceAll(std::string(field), {{"\"\"", "\""}}));
  }
  record.fields.push_back(field);
  offset = end;
  return QuoteResult::kClosed;
}

inline void RecordSplitter::ParseUnquotedField(std::string_view text, std::size_t& offset,
                                               Record& record) const {
  const std::size_t start = offset;
  std::size_t end = SkipOrdinaryBytes(text, offset, separator_);
  while (end < text.size() && !IsFieldTerminator(text[end])) ++end;
  offset = end;
  while (end > start && IsPadding(text[end - 1])) --end;
  record.fields.emplace_back(text.data() + start, end - start);
}

bool RecordSplitter::ReadRecord(std::string_view& text, StreamState stream_state, Record& record) {
  SkipBlankLines(text);
  std::size_t offset = SkipPadding(text, 0);
  if (offset == text.size()) return false;
  record.fields.clear();
  record.unescaped_fields.clear();
  record.has_unclosed_quote = false;
  bool has_quoted_field = false;
  for (;; offset = SkipPadding(text, offset + 1)) {
    QuoteResult quote_result = QuoteResult::kLiteral;
    if (offset < text.size() && text[offset] == '"') {
      quote_result = ParseQuotedField(text, stream_state, offset, record);
    }
    if (quote_result == QuoteResult::kNeedMoreData) return false;
    if (quote_result == QuoteResult::kLiteral) ParseUnquotedField(text, offset, record);
    has_quoted_field |= quote_result == QuoteResult::kClosed;
    if (offset == text.size() || IsLineTerminator(text[offset])) break;
  }
  if (offset == text.size() && stream_state != StreamState::kEndOfFile) return false;
  record.text = text.substr(0, offset);
  record.line_number = line_number_;
  record.follows_blank_line = std::exchange(after_blank_line_, false);
  if (has_quoted_field) line_number_ += CountLineBreaks(record.text);
  ConsumeLine(text, offset);
  return true;
}

}  // namespace som::client
