#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/table/record_splitter.h"
#include "client/table/table.h"

namespace som::client {

// The detected format and columns of a text table.
struct TableDialect {
  char separator = ',';
  char decimal_mark = 0;  // 0 if no field determines it.
  bool has_header = false;
  std::string header_text;
  std::vector<Column> columns;
  std::size_t first_row_line = 1;
  std::vector<std::string> diagnostics;
  bool is_conclusive = false;  // The sample has a data row or the expected header.
};

// Detects the dialect from `sample`, the text after the first `format.skip_line_count` lines.
// `features` are the model's feature names, or empty for training.
absl::StatusOr<TableDialect> DetectDialect(std::string_view sample,
                                           RecordSplitter::StreamState stream_state,
                                           const TableFormat& format,
                                           std::span<const std::string> features);

// Whether `record` is a comment, as opposed to a data row whose first field starts with #.
bool IsComment(const Record& record, std::span<const Column> columns);

}  // namespace som::client
