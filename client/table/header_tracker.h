#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/table/record_splitter.h"
#include "client/table/table.h"
#include "core/util/column_index.h"

namespace som::client {

// Tracks the headers that occur between rows, as in concatenated files and rotated logs. Each
// header determines the column order of the subsequent rows.
class HeaderTracker {
 public:
  // `table` must outlive the tracker. If it has no header, `model_features` are the names of the
  // selected features.
  HeaderTracker(const Table& table, std::string first_header_text,
                std::vector<std::string> model_features);

  // Returns whether `record` is a header, and if so adopts its column order. Fails for a header
  // that lacks a feature. Call only for a record that is invalid as a row, unless no feature is
  // numeric.
  absl::StatusOr<bool> ReadHeader(const Record& record, const ColumnSelection& selection);

  // Whether the current header differs from the first, so that rows need ReorderFields.
  bool has_new_order() const { return !field_indices_.empty(); }
  // The field count of a row under the current header.
  std::size_t field_count() const {
    return has_new_order() ? field_count_ : table_->columns().size();
  }

  // Returns `record` with its fields in the order of the table's columns, valid until the next
  // call.
  const Record& ReorderFields(const Record& record);

 private:
  std::string_view GetFeatureName(const ColumnSelection& selection, std::size_t index) const;
  absl::Status AdoptHeader(const Record& header, const ColumnIndex& fields,
                           const ColumnSelection& selection);

  const Table* table_;
  std::string first_header_text_;
  std::vector<std::string> model_features_;
  // Per column: the index of its field, out of range if it has none. Empty for the first header.
  std::vector<std::size_t> field_indices_;
  std::size_t field_count_ = 0;
  Record reordered_record_;
};

}  // namespace som::client
