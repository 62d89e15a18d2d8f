#pragma once

#include <cstddef>
#include <forward_list>
#include <string>
#include <string_view>
#include <vector>

namespace som::client {

// One record of a text table. The views point into the source text.
struct Record {
  std::vector<std::string_view> fields;  // Without quotes and surrounding padding.
  std::string_view text;
  std::size_t line_number = 0;  // 1-based number of the first line.
  bool follows_blank_line = false;
  bool has_unclosed_quote = false;  // If true, the quote was parsed as a literal character.
  std::forward_list<std::string> unescaped_fields;  // Storage for fields with a doubled quote.

  // The field count, excluding trailing empty fields.
  std::size_t GetTrimmedFieldCount() const;
};

// Splits text into records as in RFC 4180, accepting LF, CR and CRLF. Skips blank lines.
class RecordSplitter {
 public:
  // A `separator` of ' ' matches any run of spaces and tabs.
  explicit RecordSplitter(char separator, std::size_t first_line_number = 1)
      : separator_(separator), line_number_(first_line_number) {}

  enum class StreamState {
    kOpen,      // More text may follow.
    kTimedOut,  // Like kOpen, but an unclosed quote is parsed as a literal character.
    kEndOfFile,
  };

  // Parses the first record of `text` into `record` and removes it from `text`. Returns false if
  // `text` has no complete record.
  bool ReadRecord(std::string_view& text, StreamState stream_state, Record& record);

  // Makes each subsequent blank line a record with one empty field.
  void KeepBlankLines() { keeps_blank_lines_ = true; }

  std::size_t line_number() const { return line_number_; }

 private:
  enum class QuoteResult { kClosed, kLiteral, kNeedMoreData };

  bool IsPadding(char c) const { return c == ' ' || (c == '\t' && separator_ != '\t'); }
  bool IsFieldTerminator(char c) const {
    return c == separator_ || c == '\n' || c == '\r' || (c == '\t' && separator_ == ' ');
  }
  std::size_t SkipPadding(std::string_view text, std::size_t offset) const;
  void SkipBlankLines(std::string_view& text);
  void ConsumeLine(std::string_view& text, std::size_t offset);
  QuoteResult ParseQuotedField(std::string_view text, StreamState stream_state, std::size_t& offset,
                               Record& record) const;
  void ParseUnquotedField(std::string_view text, std::size_t& offset, Record& record) const;

  char separator_;
  std::size_t line_number_;
  bool keeps_blank_lines_ = false;
  bool after_carriage_return_ = false;
  bool after_blank_line_ = false;
};

}  // namespace som::client
