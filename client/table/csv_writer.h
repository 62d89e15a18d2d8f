#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace som::client {

// Builds CSV in memory, one field at a time.
class CsvWriter {
 public:
  // Writes the shortest representation that round-trips. Writes NaN as an empty field.
  CsvWriter& WriteDouble(double value);
  CsvWriter& WriteInteger(std::int64_t value);
  CsvWriter& WriteBool(bool value) { return WriteRawField(value ? "true" : "false"); }
  // Prevents injection: prefixes an apostrophe to text that a spreadsheet would evaluate as a
  // formula, and escapes control characters other than tabs and line breaks.
  CsvWriter& WriteText(std::string_view text);
  CsvWriter& WriteEmptyFields(std::size_t field_count = 1);
  // Requires at least one field in the row.
  void EndRow() { text_.back() = '\n'; }

  const std::string& text() const { return text_; }
  void Clear() { text_.clear(); }

 private:
  CsvWriter& WriteRawField(std::string_view field);

  std::string text_;  // Every field is followed by a comma until EndRow.
};

}  // namespace som::client
