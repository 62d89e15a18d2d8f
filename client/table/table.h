#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace som::client {

// Twice the maximum feature count of a model.
inline constexpr std::size_t kMaxColumns = std::size_t{1} << 17;
inline constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20;

// Format options for a text table. Unset options are detected from the content.
struct TableFormat {
  char separator = 0;
  char decimal_mark = 0;
  std::optional<bool> has_header;
  std::vector<std::string> column_names;  // Override the header's names, if any.
  bool has_units_row = false;             // Skip a non-numeric line after the header.
  std::size_t skip_line_count = 0;
  std::string encoding;
  std::vector<std::string> missing_tokens;  // Additional tokens for a missing value.
};

// Options for Table::Open that are independent of the file format.
struct TableReadOptions {
  std::vector<std::string> model_features;  // Used for header detection.
  bool is_streaming = false;  // Return available rows without waiting for a full batch.
  // Other columns that the caller will select. The first lines of a JSON stream may lack them.
  std::vector<std::string> expected_columns;
};

struct Column {
  enum class Kind { kNumeric, kText, kDateTime, kIndex, kArray, kNull };

  std::string name;  // f0, f1, ... if the table has no header.
  Kind kind = Kind::kNumeric;
};

// The indices of the columns to read.
struct ColumnSelection {
  std::vector<std::size_t> features;
  std::vector<std::size_t> text_features;  // Ascending indices into `features`. Read as text.
  std::optional<std::size_t> label;
  std::optional<std::size_t> weight;
  std::vector<std::size_t> passthrough;  // Read as text.
  // Columns inferred to be text from the first rows. Reading fails at the end of the table if one
  // of them is mostly numeric.
  std::vector<std::size_t> inferred_text_columns;
  bool allow_invalid_rows = false;  // If false, the first invalid row is an error.
};

struct InvalidRow {
  std::size_t row_index = 0;  // Within the batch; all of the row's values are missing.
  std::string message;
};

struct TextFeatureValues {
  std::size_t feature_index = 0;
  std::vector<std::string> values;  // One per row; empty for a missing value.
};

// Consecutive rows of the selected columns.
struct TableBatch {
  std::size_t row_count = 0;
  std::variant<std::vector<double>, std::vector<float>> values;  // Row-major.
  // These features are NaN in `values`. Always empty for a NumPy array, which has only numbers.
  std::vector<TextFeatureValues> text_features;
  std::vector<double> weights;
  std::vector<std::string> labels;
  std::vector<std::string> passthrough_fields;  // Row-major.
  std::vector<InvalidRow> invalid_rows;
};

// A text table, JSON Lines file or NumPy array, read with constant memory. Error messages give the
// line and column, and omit the path; the caller prepends it.
class Table {
 public:
  // A `path` of "-" opens standard input. The file type is detected from the content.
  static absl::StatusOr<std::unique_ptr<Table>> Open(const std::string& path,
                                                     const TableFormat& format = {},
                                                     const TableReadOptions& options = {});
  virtual ~Table() = default;

  const std::vector<Column>& columns() const { return columns_; }
  // Whether the columns have names, from the file or from TableFormat::column_names.
  bool has_header() const { return has_header_; }
  // Messages for the user about the detected format.
  const std::vector<std::string>& diagnostics() const { return diagnostics_; }

  // Replaces `batch` with the next rows, at most `max_rows`. An empty batch marks the end.
  virtual absl::Status ReadBatch(const ColumnSelection& selection, std::size_t max_rows,
                                 TableBatch& batch) = 0;

  // Whether the last ReadBatch of a streaming table consumed all available input.
  virtual bool is_input_drained() const { return false; }

 protected:
  Table(std::vector<Column> columns, bool has_header, std::vector<std::string> diagnostics);

 private:
  absl::Status RenameColumns(const std::vector<std::string>& names);

  std::vector<Column> columns_;
  bool has_header_;
  std::vector<std::string> diagnostics_;
};

// Returns the name of an unnamed column: f0, f1, ...
std::string MakeDefaultColumnName(std::size_t column_index);

absl::Status MakeLineTooLongError(std::size_t line_number);

// Returns the error message for `text` that is not valid UTF-8.
std::string FormatInvalidUtf8Error(std::string_view text);

}  // namespace som::client
