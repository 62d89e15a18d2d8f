#include "client/lib/row_chunker.h"

#include <algorithm>
#include <cstdint>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "core/util/status.h"

namespace som::client {
namespace {

// Bulk copy into the empty `field`; RepeatedField::Add copies element by element.
template <typename T>
void AssignRepeatedField(google::protobuf::RepeatedField<T>& field, std::span<const T> values) {
  const int size = static_cast<int>(values.size());
  field.Reserve(size);
  std::ranges::copy(values, field.AddNAlreadyReserved(size));
}

void SetValues(v1::Rows& message, std::span<const float> values) {
  AssignRepeatedField(*message.mutable_floats(), values);
}

void SetValues(v1::Rows& message, std::span<const double> values) {
  AssignRepeatedField(*message.mutable_doubles(), values);
}

}  // namespace

absl::StatusOr<RowChunker> RowChunker::Create(const Rows& rows,
                                              std::size_t response_bytes_per_row) {
  RowChunker chunker;
  chunker.rows_ = rows;
  const std::size_t value_count = std::visit([](auto span) { return span.size(); }, rows.values);
  std::size_t& width = chunker.rows_.width;
  if (width == 0) width = rows.features.empty() ? value_count : rows.features.size();
  if (value_count == 0) return chunker;
  if (value_count % width != 0) {
    return InvalidArgumentErrorf("the size of values ({}) must be a multiple of width ({})",
                                 value_count, width);
  }

  chunker.row_count_ = value_count / width;
  std::ranges::sort(chunker.rows_.text_columns, {}, &TextColumn::column);
  SOM_RETURN_IF_ERROR(chunker.ValidateColumns());
  const std::size_t number_bytes =
      std::visit([](auto span) { return span.size_bytes(); }, rows.values) +
      rows.weights.size_bytes();
  chunker.SplitIntoChunks(number_bytes / chunker.row_count_, response_bytes_per_row);
  return chunker;
}

absl::Status RowChunker::ValidateColumns() const {
  const auto validate_size = [&](std::string_view name, std::size_t size) {
    if (size == row_count_) return absl::OkStatus();
    return InvalidArgumentErrorf("{} must have one entry per row: expected {}, got {}", name,
                                 row_count_, size);
  };
  if (!rows_.weights.empty()) SOM_RETURN_IF_ERROR(validate_size("weights", rows_.weights.size()));
  if (!rows_.labels.empty()) SOM_RETURN_IF_ERROR(validate_size("labels", rows_.labels.size()));
  for (std::size_t min_column = 0; const auto& [column, values] : rows_.text_columns) {
    if (column < min_column || column >= rows_.width) {
      return InvalidArgumentErrorf(
          "text_columns must have distinct column indices less than width ({}), got {}",
          rows_.width, column);
    }
    SOM_RETURN_IF_ERROR(validate_size(std::format("text column {}", column), values.size()));
    min_column = column + 1;
  }
  return absl::OkStatus();
}

// Sums the row sizes, since an average would not bound a run of long strings.
void RowChunker::SplitIntoChunks(std::size_t number_bytes_per_row,
                                 std::size_t response_bytes_per_row) {
  constexpr std::size_t kStringOverheadBytes = 2;
  std::size_t chunk_bytes = 0;
  for (std::size_t row = 0; row < row_count_; ++row) {
    std::size_t row_bytes = number_bytes_per_row;
    if (!rows_.labels.empty()) row_bytes += rows_.labels[row].size() + kStringOverheadBytes;
    for (const TextColumn& text_column : rows_.text_columns) {
      row_bytes += text_column.values[row].size() + kStringOverheadBytes;
    }
    row_bytes = std::max(row_bytes, response_bytes_per_row);
    chunk_bytes += row_bytes;
    if (row == 0 || chunk_bytes > kChunkBytes) {
      first_rows_.push_back(row);
      chunk_bytes = row_bytes;
    }
  }
}

void RowChunker::CopyChunk(std::size_t chunk_index, v1::Rows& message) const {
  CopyRows(first_row(chunk_index), first_row(chunk_index + 1) - first_row(chunk_index), message);
}

void RowChunker::CopyRows(std::size_t start_row, std::size_t row_count, v1::Rows& message) const {
  message.Clear();
  message.set_width(static_cast<std::uint32_t>(rows_.width));
  message.mutable_features()->Add(rows_.features.begin(), rows_.features.end());
  if (row_count == 0) return;
  std::visit(
      [&](auto span) {
        SetValues(message, span.subspan(start_row * rows_.width, row_count * rows_.width));
      },
      rows_.values);
  if (!rows_.weights.empty()) {
    AssignRepeatedField(*message.mutable_weights(), rows_.weights.subspan(start_row, row_count));
  }
  if (!rows_.labels.empty()) {
    for (const std::string& label : rows_.labels.subspan(start_row, row_count)) {
      message.add_labels(label);
    }
  }
  for (const auto& [column, values] : rows_.text_columns) {
    v1::TextColumn& text_column = *message.add_text_columns();
    text_column.set_column(static_cast<std::uint32_t>(column));
    const std::span chunk_values = values.subspan(start_row, row_count);
    text_column.mutable_values()->Add(chunk_values.begin(), chunk_values.end());
  }
}

}  // namespace som::client
