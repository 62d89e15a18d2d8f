#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/table/column_kind_detector.h"
#include "client/table/number_parser.h"
#include "client/table/record_splitter.h"
#include "client/table/table.h"

namespace som::client {

// A batch ends once its records have this size, regardless of their count.
inline constexpr std::size_t kMaxBatchTextBytes = std::size_t{16} << 20;

// Converts records, with one field per column, to the rows of a TableBatch. For each record, call
// ParseNumbers and ParseOtherFields, then AppendRow if both succeed and AppendInvalidRow otherwise.
class RowParser {
 public:
  // `columns` must outlive the parser.
  RowParser(std::span<const Column> columns, NumberParser number_parser);

  // Clears `batch`. `selection` must stay valid until the batch is complete.
  void BeginBatch(const ColumnSelection& selection, std::size_t max_rows, TableBatch& batch);

  absl::Status ParseNumbers(const Record& record);
  // Parses the text features, the weight and the label.
  absl::Status ParseOtherFields(const Record& record);

  void AppendRow(const Record& record, TableBatch& batch) const;
  // Returns `error` instead, unless the selection allows invalid rows.
  absl::Status AppendInvalidRow(const Record& record, const absl::Status& error,
                                TableBatch& batch) const;

  // Fails if one of the selection's `inferred_text_columns` was mostly numeric.
  absl::Status ValidateInferredTextColumns() const;

  // The columns of the numeric features, and their values in the last record.
  std::span<const std::size_t> numeric_columns() const { return numeric_columns_; }
  std::span<const double> numbers() const { return numbers_; }

  FieldKind GetFieldKind(std::string_view field) const {
    return ClassifyField(field, number_parser_.missing_tokens());
  }

 private:
  struct TextColumnStats {
    FieldKindCounts counts;
    std::string first_text_error;
  };

  bool IsMissingToken(std::string_view field) const;
  absl::Status ParseWeight(const Record& record, std::size_t column);
  absl::Status ParseLabel(const Record& record, std::size_t column);
  void CountInferredTextFields(const Record& record);
  void AppendPassthroughFields(const Record& record, TableBatch& batch) const;
  std::string FormatFieldError(const Record& record, std::size_t column,
                               std::string_view message) const;

  std::span<const Column> columns_;
  NumberParser number_parser_;
  const ColumnSelection* selection_ = nullptr;
  std::vector<std::size_t> numeric_columns_;
  std::vector<TextColumnStats> text_column_stats_;  // One per inferred text column.
  // The values of the last record.
  std::vector<double> numbers_;
  double weight_ = 1;
  std::string_view label_;
};

}  // namespace som::client
