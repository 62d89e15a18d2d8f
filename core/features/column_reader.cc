#include "core/features/column_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <memory>
#include <variant>

#include "core/base/limits.h"
#include "core/util/text.h"

namespace som {
namespace {

// pandas writes the integers of a column with missing values as "200.0".
std::string_view DropZeroFraction(std::string_view text) {
  if (!text.ends_with(".0")) return text;
  const std::string_view integer = text.substr(0, text.size() - 2);
  return ParseInteger<std::int64_t>(integer) ? integer : text;
}

std::string_view TruncateUtf8(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && std::countl_one(static_cast<unsigned char>(text[max_bytes])) == 1)
    --max_bytes;
  return text.substr(0, max_bytes);
}

}  // namespace

ColumnReader::ColumnReader(const RowBatch& rows, std::size_t column)
    : rows_(rows), column_(column) {
  const auto text = std::ranges::lower_bound(rows.text_columns, column, {}, &TextColumn::column);
  if (text != rows.text_columns.end() && text->column == column) text_ = std::to_address(text);
}

std::optional<double> ColumnReader::ReadNumber(std::size_t row) const {
  std::string_view text = TrimWhitespace(GetText(row));
  if (text.empty()) return rows_.at(row, column_);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* const end = std::to_address(text.end());
  if (std::from_chars(std::to_address(text.begin()), end, number) != std::from_chars_result{end})
    return std::nullopt;
  return number;
}

std::string_view ColumnReader::ReadCategory(std::size_t row) {
  if (const std::string_view text = GetText(row); !text.empty()) {
    return DropZeroFraction(TruncateUtf8(text, kMaxNameBytes));
  }
  char* const begin = number_buffer_.data();
  char* const end = begin + number_buffer_.size();
  return std::visit(
      [&](auto values) -> std::string_view {
        const auto number = values[row * rows_.width + column_];
        if (std::isnan(number)) return "";
        // The shortest form of 100000 would be 1e+05.
        const bool is_integer = std::abs(number) < 1e18 && number == std::trunc(number);
        return {begin, is_integer ? std::to_chars(begin, end, static_cast<std::int64_t>(number)).ptr
                                  : std::to_chars(begin, end, number).ptr};
      },
      rows_.values);
}

std::string_view ColumnReader::GetText(std::size_t row) const {
  if (text_ == nullptr) return "";
  row += rows_.first_text_row;
  return text_->values[text_->indices.empty() ? row : text_->indices[row]];
}

}  // namespace som
