#include "core/features/row_batch.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/util/status.h"

namespace som {
namespace {

absl::Status ValidateShape(const RowBatch& rows) {
  if (rows.width == 0 && rows.value_count() == 0 && rows.column_names.empty())
    return absl::OkStatus();
  if (rows.width < 1 || rows.width > kMaxFeatures) {
    return InvalidArgumentErrorf("rows: width must be in [1, {}], got {}", kMaxFeatures,
                                 rows.width);
  }
  if (!rows.column_names.empty() && rows.column_names.size() != rows.width) {
    return InvalidArgumentErrorf("rows: features has {} names, but width is {}",
                                 rows.column_names.size(), rows.width);
  }
  if (rows.value_count() % rows.width != 0) {
    return InvalidArgumentErrorf("rows: value count {} is not a multiple of width {}",
                                 rows.value_count(), rows.width);
  }
  return absl::OkStatus();
}

absl::Status ValidateTextColumns(const RowBatch& rows) {
  for (std::size_t min_column = 0; const TextColumn& text : rows.text_columns) {
    if (text.column < min_column || text.column >= rows.width) {
      return InvalidArgumentErrorf(
          "rows: text_columns must have ascending columns below the width {}, got column {}",
          rows.width, text.column);
    }
    min_column = text.column + 1;
    const std::size_t row_count = text.indices.empty() ? text.values.size() : text.indices.size();
    if (row_count < rows.first_text_row + rows.size()) {
      return InvalidArgumentErrorf(
          "rows: text column {} has {} entries for {} rows; send one per row", text.column,
          row_count, rows.size());
    }
    if (text.indices.empty()) continue;
    for (const std::uint32_t index : text.indices.subspan(rows.first_text_row, rows.size())) {
      if (index < text.values.size()) continue;
      return InvalidArgumentErrorf("rows: text column {} has the index {}, but only {} values",
                                   text.column, index, text.values.size());
    }
  }
  return absl::OkStatus();
}

}  // namespace

RowBatch RowBatch::Slice(std::size_t first_row, std::size_t max_row_count) const {
  const std::size_t row_count = std::min(max_row_count, size() - first_row);
  RowBatch slice = *this;
  std::visit([&](auto& span) { span = span.subspan(first_row * width, row_count * width); },
             slice.values);
  if (!weights.empty()) slice.weights = weights.subspan(first_row, row_count);
  if (!labels.empty()) slice.labels = labels.subspan(first_row, row_count);
  slice.first_text_row += first_row;
  return slice;
}

absl::Status ValidateRowBatch(const RowBatch& rows, std::size_t first_row) {
  SOM_RETURN_IF_ERROR(ValidateShape(rows));
  SOM_RETURN_IF_ERROR(ValidateTextColumns(rows));
  if (!rows.weights.empty() && rows.weights.size() != rows.size()) {
    return InvalidArgumentErrorf("rows: {} weights for {} rows; send one per row, or none",
                                 rows.weights.size(), rows.size());
  }
  if (!rows.labels.empty() && rows.labels.size() != rows.size()) {
    return InvalidArgumentErrorf("rows: {} labels for {} rows; send one per row, or none",
                                 rows.labels.size(), rows.size());
  }
  for (std::size_t row = 0; row < rows.weights.size(); ++row) {
    const double weight = rows.weights[row];
    if (weight == 0 || (weight >= 1e-9 && weight <= 1e12)) continue;
    return InvalidArgumentErrorf("row {}: weight must be 0 or in [1e-9, 1e12], got {}",
                                 first_row + row, weight);
  }
  for (std::size_t row = 0; row < rows.labels.size(); ++row) {
    if (rows.labels[row].size() > kMaxNameBytes) {
      return InvalidArgumentErrorf("row {}: label has {} bytes, exceeding the limit of {}",
                                   first_row + row, rows.labels[row].size(), kMaxNameBytes);
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateNames(std::span<const std::string> names) {
  absl::flat_hash_set<std::string_view> unique_names(names.size());
  for (std::size_t column = 0; column < names.size(); ++column) {
    const std::string& name = names[column];
    if (name.empty() || name.size() > kMaxNameBytes) {
      return InvalidArgumentErrorf("column {}: name must have 1 to {} bytes, got {}", column,
                                   kMaxNameBytes, name.size());
    }
    if (!unique_names.insert(name).second)
      return InvalidArgumentErrorf("column {:?} appears twice", name);
  }
  return absl::OkStatus();
}

}  // namespace som
