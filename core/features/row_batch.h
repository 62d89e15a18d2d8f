#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/limits.h"

namespace som {

// The text of one column of a RowBatch. Where it is empty, the row's value is its number.
struct TextColumn {
  std::size_t column = 0;
  std::span<const std::string_view> values;  // One per row, unless there are `indices`.
  std::span<const std::uint32_t> indices;    // Per row: an index into `values`.
};

// A non-owning view of row-major input in original units, valid for one call. NaN marks a missing
// value.
struct RowBatch {
  std::variant<std::span<const float>, std::span<const double>> values;
  std::size_t width = 0;
  std::span<const std::string> column_names;  // Empty to match columns by position.
  std::span<const double> weights;            // One per row, or empty.
  std::span<const std::string_view> labels;   // One per row, or empty.
  std::span<const TextColumn> text_columns;   // Sorted by `column`. Read them with ColumnReader.
  std::size_t first_text_row = 0;  // The row of `text_columns` that is row 0 of this batch.

  std::size_t value_count() const {
    return std::visit([](auto span) { return span.size(); }, values);
  }
  std::size_t size() const { return width == 0 ? 0 : value_count() / width; }
  double at(std::size_t row, std::size_t column) const {
    return std::visit([&](auto span) -> double { return span[row * width + column]; }, values);
  }
  double weight(std::size_t row) const { return weights.empty() ? 1.0 : weights[row]; }
  // Returns a view of at most `max_row_count` rows, starting at index `first_row`.
  RowBatch Slice(std::size_t first_row, std::size_t max_row_count = kMaxRows) const;
};

struct RowError {
  std::size_t row = 0;
  std::string message;
};

// Checks that `rows.values` is a multiple of `rows.width` in size, and that any weights, labels and
// text are valid and number one per row. Row indices in error messages are offset by `first_row`.
absl::Status ValidateRowBatch(const RowBatch& rows, std::size_t first_row = 0);

// Checks that `names` are unique and 1 to kMaxNameBytes bytes long.
absl::Status ValidateNames(std::span<const std::string> names);

}  // namespace som
