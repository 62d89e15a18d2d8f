#include "core/io/rows_decoder.h"

#include <algorithm>
#include <ranges>
#include <variant>

#include "core/io/proto_util.h"
#include "core/util/status.h"

namespace som {

absl::Status RowsDecoder::UpdateColumns(const v1::Rows& message) {
  const std::size_t name_count = message.features_size();
  const std::size_t width = message.width() == 0 ? name_count : message.width();
  const bool has_same_names = name_count == 0 || std::ranges::equal(message.features(), columns_);
  if (width == 0 || (width == width_ && has_same_names)) return absl::OkStatus();

  SOM_RETURN_IF_ERROR(CheckColumnCount(std::max(width, name_count), max_column_count_));
  columns_.assign(message.features().begin(), message.features().end());
  width_ = width;
  return ValidateNames(columns_);
}

absl::Status RowsDecoder::AttachTextColumns(const v1::Rows& message, RowBatch& rows) {
  text_columns_.clear();
  text_values_.clear();
  for (const v1::TextColumn& text : message.text_columns()) {
    const std::size_t row_count = text.indices().empty() ? text.values_size() : text.indices_size();
    if (row_count > rows.size() && rows.size() > 0) {  // ValidateRowBatch allows that, for a slice.
      return InvalidArgumentErrorf(
          "rows: text column {} has {} entries for {} rows; send one per row, and a number in "
          "floats or doubles for each",
          text.column(), row_count, rows.size());
    }
    text_columns_.push_back({.column = text.column(),
                             .values = text_values_.emplace_back(std::from_range, text.values()),
                             .indices = ToSpan(text.indices())});
  }
  rows.text_columns = text_columns_;
  return absl::OkStatus();
}

absl::StatusOr<RowBatch> RowsDecoder::DecodeValues(const v1::Rows& message) {
  if (!message.floats().empty() && !message.doubles().empty()) {
    return InvalidArgumentErrorf("rows has both floats and doubles; set only one of them");
  }
  SOM_RETURN_IF_ERROR(UpdateColumns(message));

  RowBatch rows{.values = ToSpan(message.floats()), .width = width_, .column_names = columns_};
  if (!message.doubles().empty()) rows.values = ToSpan(message.doubles());
  if (rows.width == 0) rows.width = rows.value_count();
  SOM_RETURN_IF_ERROR(CheckColumnCount(rows.width, max_column_count_));
  SOM_RETURN_IF_ERROR(AttachTextColumns(message, rows));
  SOM_RETURN_IF_ERROR(ValidateRowBatch(rows));
  return rows;
}

absl::StatusOr<RowBatch> RowsDecoder::Decode(const v1::Rows& message) {
  SOM_ASSIGN_OR_RETURN(RowBatch rows, DecodeValues(message));
  labels_.assign(message.labels().begin(), message.labels().end());
  rows.labels = labels_;
  rows.weights = ToSpan(message.weights());
  SOM_RETURN_IF_ERROR(ValidateRowBatch(rows, decoded_row_count_));
  decoded_row_count_ += rows.size();
  return rows;
}

void RowsDecoder::ResetColumns() {
  columns_.clear();
  width_ = 0;
}

}  // namespace som
