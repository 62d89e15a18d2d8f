#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/limits.h"
#include "core/features/row_batch.h"
#include "som/v1/rows.pb.h"

namespace som {

// Validates the `Rows` messages of one call. Columns persist from one message to the next.
class RowsDecoder {
 public:
  explicit RowsDecoder(std::size_t max_column_count = kMaxFeatures)
      : max_column_count_(max_column_count) {}

  // The result points into `message` and this decoder, and is valid until the next call.
  absl::StatusOr<RowBatch> Decode(const v1::Rows& message);
  // Like Decode, but ignores weights and labels.
  absl::StatusOr<RowBatch> DecodeValues(const v1::Rows& message);

  void ResetColumns();
  std::size_t decoded_row_count() const { return decoded_row_count_; }

 private:
  absl::Status UpdateColumns(const v1::Rows& message);
  absl::Status AttachTextColumns(const v1::Rows& message, RowBatch& rows);

  std::size_t max_column_count_;
  std::vector<std::string> columns_;
  std::size_t width_ = 0;
  std::vector<std::string_view> labels_;
  std::vector<TextColumn> text_columns_;
  std::vector<std::vector<std::string_view>> text_values_;  // Per text column.
  std::size_t decoded_row_count_ = 0;
};

}  // namespace som
