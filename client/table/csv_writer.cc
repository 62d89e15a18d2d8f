#include "client/table/csv_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/table/number_parser.h"
#include "core/util/text.h"

namespace som::client {
namespace {

using NumberBuffer = std::array<char, 32>;

template <typename T>
std::string_view FormatNumber(T value, NumberBuffer& buffer) {
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

bool IsSafeWithoutEscaping(std::string_view text) {
  return std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '.' || c == '_';
  });
}

bool IsFormula(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos || !std::string_view("=+-@").contains(text[start])) {
    return false;
  }
  return !ParseNumber(text, '.') && !ParseNumber(text, ',');
}

}  // namespace

CsvWriter& CsvWriter::WriteRawField(std::string_view field) {
  text_ += field;
  text_ += ',';
  return *this;
}

CsvWriter& CsvWriter::WriteDouble(double value) {
  if (std::isnan(value)) return WriteEmptyFields();
  // The integer path is faster, and prints 100000 instead of 1e+05.
  if (std::abs(value) >= 1 && std::abs(value) < 1e15 && value == std::trunc(value)) {
    return WriteInteger(static_cast<std::int64_t>(value));
  }
  NumberBuffer buffer;
  return WriteRawField(FormatNumber(value, buffer));
}

CsvWriter& CsvWriter::WriteInteger(std::int64_t value) {
  NumberBuffer buffer;
  return WriteRawField(FormatNumber(value, buffer));
}

CsvWriter& CsvWriter::WriteText(std::string_view text) {
  if (IsSafeWithoutEscaping(text)) return WriteRawField(text);
  const std::string lf_text = absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}});
  const std::string field = (IsFormula(text) ? "'" : "") + EscapeControlCharacters(lf_text, "\t\n");
  // Semicolons and tabs are quoted too: some spreadsheets split on them, which could expose a
  // formula.
  if (field.find_first_of(",;\"\t\n") == std::string::npos) return WriteRawField(field);
  return WriteRawField('"' + absl::StrReplaceAll(field, {{"\"", "\"\""}}) + '"');
}

CsvWriter& CsvWriter::WriteEmptyFields(std::size_t field_count) {
  text_.append(field_count, ',');
  return *this;
}

}  // namespace som::client
