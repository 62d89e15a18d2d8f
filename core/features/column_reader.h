#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "core/features/row_batch.h"

namespace som {

// Reads one column of a valid RowBatch as numbers or as categories, regardless of its input type.
class ColumnReader {
 public:
  // `rows` must outlive the reader.
  ColumnReader(const RowBatch& rows, std::size_t column);

  bool has_text() const { return text_ != nullptr; }

  // Returns NaN for a missing value, and nullopt for text that is not a number.
  std::optional<double> ReadNumber(std::size_t row) const;

  // Returns the empty string for a missing value. 200, "200" and "200.0" are one category, and long
  // text is truncated to kMaxNameBytes. The result is valid until the next call.
  std::string_view ReadCategory(std::size_t row);

 private:
  std::string_view GetText(std::size_t row) const;

  const RowBatch& rows_;
  std::size_t column_;
  const TextColumn* text_ = nullptr;
  std::array<char, 32> number_buffer_{};
};

}  // namespace som
