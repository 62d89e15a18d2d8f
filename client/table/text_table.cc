#include "client/table/text_table.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "client/table/column_kind_detector.h"
#include "client/table/dialect_detection.h"
#include "client/table/header_tracker.h"
#include "client/table/number_parser.h"
#include "client/table/record_splitter.h"
#include "client/table/row_parser.h"
#include "client/table/totals_row_detector.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

using StreamState = RecordSplitter::StreamState;

constexpr std::size_t kSampleBytes = std::size_t{1} << 18;
constexpr std::ptrdiff_t kSampleLines = 32;
// How long a streaming table waits for more sample rows, and for a closing quote.
constexpr std::chrono::milliseconds kSampleTimeout(5);
constexpr std::chrono::seconds kQuoteTimeout(1);

StreamState GetStreamState(const BufferedReader& reader) {
  return reader.at_eof() ? StreamState::kEndOfFile : StreamState::kOpen;
}

bool IsFullSample(std::string_view text) {
  const auto is_line_terminator = [](char c) { return c == '\n' || c == '\r'; };
  return text.size() >= kMaxLineBytes ||
         (text.size() >= kSampleBytes &&
          std::ranges::count_if(text, is_line_terminator) >= kSampleLines);
}

absl::StatusOr<TableDialect> ReadDialect(BufferedReader& reader, const TableFormat& format,
                                         const TableReadOptions& options) {
  while (true) {
    const bool is_sample_complete = reader.at_eof() || IsFullSample(reader.buffered_data());
    if (is_sample_complete || (options.is_streaming && !reader.IsReadable(kSampleTimeout))) {
      SOM_ASSIGN_OR_RETURN(TableDialect dialect,
                           DetectDialect(reader.buffered_data(), GetStreamState(reader), format,
                                         options.model_features));
      if (is_sample_complete || dialect.is_conclusive) return dialect;
    }
    SOM_RETURN_IF_ERROR(reader.FillBuffer());
  }
}

class TextTable final : public Table {
 public:
  TextTable(BufferedReader reader, TableDialect dialect, const TableFormat& format,
            const TableReadOptions& options)
      : Table(std::move(dialect.columns), dialect.has_header, std::move(dialect.diagnostics)),
        reader_(std::move(reader)),
        splitter_(dialect.separator, format.skip_line_count + 1),
        row_parser_(columns(), NumberParser(dialect.decimal_mark,
                                            /*point_is_ambiguous=*/dialect.separator == ';',
                                            format.missing_tokens)),
        header_tracker_(*this, std::move(dialect.header_text), options.model_features),
        separator_(dialect.separator),
        first_row_line_(dialect.first_row_line),
        has_units_row_(format.has_units_row),
        is_streaming_(options.is_streaming) {
    // In a single column, a blank line is a missing value.
    if (columns().size() == 1) splitter_.KeepBlankLines();
  }

  absl::Status ReadBatch(const ColumnSelection& selection, std::size_t max_rows,
                         TableBatch& batch) override {
    row_parser_.BeginBatch(selection, max_rows, batch);
    is_input_drained_ = false;
    for (std::size_t text_bytes = 0;
         batch.row_count < max_rows && text_bytes < kMaxBatchTextBytes;) {
      SOM_ASSIGN_OR_RETURN(const bool has_record,
                           ReadNextRecord(/*blocking=*/!is_streaming_ || batch.row_count == 0));
      if (!has_record) return reader_.at_eof() ? ValidateAtEndOfFile(selection) : absl::OkStatus();
      if (record_.line_number < first_row_line_ || IsComment(record_, columns())) continue;
      if (!selection.allow_invalid_rows && record_.GetTrimmedFieldCount() == 0) continue;
      SOM_RETURN_IF_ERROR(AddRecord(selection, batch));
      // Headers alone must not end the batch, since an empty batch marks the end of the table.
      if (batch.row_count > 0) text_bytes += record_.text.size();
    }
    return absl::OkStatus();
  }

  bool is_input_drained() const override { return is_input_drained_; }

 private:
  // Returns false at the end of the file, or if `blocking` is false and no complete record is
  // available.
  absl::StatusOr<bool> ReadNextRecord(bool blocking) {
    for (StreamState stream_state = GetStreamState(reader_);;) {
      std::string_view text = reader_.buffered_data();
      const bool has_record = splitter_.ReadRecord(text, stream_state, record_);
      reader_.ConsumeBytes(reader_.buffered_data().size() - text.size());
      if (has_record || reader_.at_eof()) return has_record;
      if (text.size() > kMaxLineBytes) return MakeLineTooLongError(splitter_.line_number());
      if (!blocking && !reader_.IsReadable()) {
        is_input_drained_ = true;
        return false;
      }
      if (is_streaming_ && stream_state == StreamState::kOpen && !text.empty() &&
          !reader_.IsReadable(kQuoteTimeout)) {
        stream_state = StreamState::kTimedOut;
        continue;
      }
      SOM_RETURN_IF_ERROR(reader_.FillBuffer());
      stream_state = GetStreamState(reader_);
    }
  }

  // Appends `record_` to `batch`, unless it is a header or a units row.
  absl::Status AddRecord(const ColumnSelection& selection, TableBatch& batch) {
    const Record& row =
        header_tracker_.has_new_order() ? header_tracker_.ReorderFields(record_) : record_;
    const absl::Status status = ParseRow(row, selection);
    if (!status.ok() || row_parser_.numbers().empty()) {
      SOM_ASSIGN_OR_RETURN(const bool is_header, header_tracker_.ReadHeader(record_, selection));
      if (is_header) first_row_line_ = record_.line_number + 1;
      if (is_header || (has_units_row_ && IsUnitsRowCandidate(row))) return absl::OkStatus();
    }
    if (!status.ok()) return row_parser_.AppendInvalidRow(row, status, batch);
    row_parser_.AppendRow(row, batch);
    return absl::OkStatus();
  }

  absl::Status ParseRow(const Record& row, const ColumnSelection& selection) {
    SOM_RETURN_IF_ERROR(ValidateRecordShape());
    if (const absl::Status status = row_parser_.ParseNumbers(row); !status.ok()) {
      return InvalidArgumentErrorf("{}{}", GetMessage(status), GetNumberErrorHint(row, selection));
    }
    SOM_RETURN_IF_ERROR(CheckForTotalsRow());
    return row_parser_.ParseOtherFields(row);
  }

  absl::Status ValidateRecordShape() const {
    if (record_.has_unclosed_quote) {
      return InvalidArgumentErrorf("line {}: unclosed quote", record_.line_number);
    }
    const std::size_t column_count = header_tracker_.field_count();
    if (record_.fields.size() >= column_count && record_.GetTrimmedFieldCount() <= column_count) {
      return absl::OkStatus();
    }
    const std::size_t field_count = record_.fields.size() < column_count
                                        ? record_.fields.size()
                                        : record_.GetTrimmedFieldCount();
    const bool may_be_decimal_comma = separator_ == ',' && column_count == 1 && field_count == 2;
    return InvalidArgumentErrorf(
        "line {}: expected {} field{}, got {}: {}{}", record_.line_number, column_count,
        column_count == 1 ? "" : "s", field_count, QuoteExcerpt(record_.text),
        may_be_decimal_comma ? "; specify --decimal comma if that is a decimal mark" : "");
  }

  absl::Status CheckForTotalsRow() {
    const TotalsRowDetector::Match match =
        totals_detector_.AddRow(record_.fields.front(), row_parser_.numbers());
    totals_line_ = match == TotalsRowDetector::Match::kNone ? 0 : record_.line_number;
    return match == TotalsRowDetector::Match::kLabeled ? MakeTotalsRowError() : absl::OkStatus();
  }

  absl::Status MakeTotalsRowError() const {
    return InvalidArgumentErrorf("line {} contains the totals of the preceding rows; remove it",
                                 totals_line_);
  }

  // Whether `row` directly follows a header and has mostly text in the numeric features.
  bool IsUnitsRowCandidate(const Record& row) const {
    if (!has_header() || row.line_number != first_row_line_) return false;
    FieldKindCounts counts;
    for (const std::size_t column : row_parser_.numeric_columns()) {
      if (column < row.fields.size()) {
        counts.CountField(row_parser_.GetFieldKind(row.fields[column]));
      }
    }
    return counts.text_count > counts.number_count;
  }

  std::string_view GetNumberErrorHint(const Record& row, const ColumnSelection& selection) const {
    if (IsUnitsRowCandidate(row)) {
      return " (specify --units-row if this line contains units, or see --missing and --skip)";
    }
    if (selection.allow_invalid_rows) return "";
    if (row.line_number == first_row_line_ && !has_header()) {
      return " (specify --header if this line names the columns)";
    }
    return " (see --missing, --categorical, --ignore and --skip)";
  }

  // Runs the checks that require the entire table.
  absl::Status ValidateAtEndOfFile(const ColumnSelection& selection) const {
    if (totals_line_ != 0 && !selection.allow_invalid_rows) return MakeTotalsRowError();
    return row_parser_.ValidateInferredTextColumns();
  }

  BufferedReader reader_;
  RecordSplitter splitter_;
  RowParser row_parser_;
  HeaderTracker header_tracker_;
  char separator_;
  std::size_t first_row_line_;  // After the last header.
  bool has_units_row_;
  bool is_streaming_;
  bool is_input_drained_ = false;
  Record record_;
  TotalsRowDetector totals_detector_;
  std::size_t totals_line_ = 0;  // Line of the last row if it matched, else 0.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(BufferedReader reader,
                                                     const TableFormat& format,
                                                     const TableReadOptions& options) {
  SOM_ASSIGN_OR_RETURN(TableDialect dialect, ReadDialect(reader, format, options));
  if (dialect.columns.empty()) {
    return reader.at_eof() ? InvalidArgumentErrorf("file is empty")
                           : MakeLineTooLongError(dialect.first_row_line);
  }
  return std::make_unique<TextTable>(std::move(reader), std::move(dialect), format, options);
}

}  // namespace som::client
