#include "client/table/dialect_detection.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "client/table/column_kind_detector.h"
#include "client/table/number_parser.h"
#include "core/util/column_index.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

constexpr std::size_t kMaxSampleRecords = 1000;
constexpr std::size_t kMaxSeparatorSampleRecords = 64;
// With fewer rows, a first row may differ from the others by chance.
constexpr std::size_t kMinRowsForHeaderDetection = 10;

using Records = std::span<const Record>;

std::string_view GetFieldOrEmpty(const Record& record, std::size_t column) {
  return column < record.fields.size() ? record.fields[column] : std::string_view();
}

bool StartsWithDigit(std::string_view field) { return field.find_first_of("0123456789") == 0; }

std::optional<double> ParseNumberWithAnyMark(std::string_view field) {
  return ParseNumber(field, field.contains(',') ? ',' : '.');
}

std::vector<double> ExtractNumbers(const Record& record) {
  std::vector<double> numbers;
  for (const std::string_view field : record.fields) {
    if (const auto number = ParseNumberWithAnyMark(field)) numbers.push_back(*number);
  }
  return numbers;
}

bool IsStrictlyMonotonic(std::span<const double> numbers) {
  return std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end() ||
         std::ranges::adjacent_find(numbers, std::less_equal()) == numbers.end();
}

// Matches a header such as "country,1990,2000,2015".
bool IsYearSequence(const Record& record) {
  const std::vector<double> numbers = ExtractNumbers(record);
  const auto is_year = [](double x) { return x >= 1800 && x <= 2200 && x == std::trunc(x); };
  return numbers.size() >= 2 && std::ranges::all_of(numbers, is_year) &&
         IsStrictlyMonotonic(numbers);
}

// Whether the distance from `value` to the range of `column` exceeds the width of that range.
bool IsFarOutsideColumnRange(double value, Records rows, std::size_t column) {
  double min_value = std::numeric_limits<double>::infinity();
  double max_value = -min_value;
  for (const Record& row : rows) {
    const std::optional<double> number = ParseNumberWithAnyMark(GetFieldOrEmpty(row, column));
    if (!number) continue;
    min_value = std::min(min_value, *number);
    max_value = std::max(max_value, *number);
  }
  return std::max(min_value - value, value - max_value) > max_value - min_value;
}

// Matches a header such as the wavelengths "400.5,410.2,433.9" above spectrometer readings.
bool IsOutOfRangeSequence(const Record& record, Records rows) {
  const std::vector<double> numbers = ExtractNumbers(record);
  if (numbers.size() < 3 || !IsStrictlyMonotonic(numbers)) return false;
  return std::ranges::all_of(std::views::iota(0UZ, record.fields.size()), [&](std::size_t column) {
    const std::optional<double> number = ParseNumberWithAnyMark(record.fields[column]);
    return !number || IsFarOutsideColumnRange(*number, rows, column);
  });
}

// Returns the numbers in `record` if they increase by a constant step (0, 1, 2 or 2019, 2020,
// 2021), and an empty vector otherwise.
std::vector<double> ExtractArithmeticSequence(const Record& record) {
  std::vector<double> numbers = ExtractNumbers(record);
  for (std::size_t i = 1; i < numbers.size(); ++i) {
    const double step = numbers[i] - numbers[i - 1];
    if (!(step > 0) || step != numbers[1] - numbers[0]) return {};
  }
  return numbers;
}

bool HasFraction(const Record& record) {
  return std::ranges::any_of(record.fields, [](std::string_view field) {
    const std::size_t mark_index = field.find_first_of(".,");
    return mark_index != std::string_view::npos && ParseNumber(field, field[mark_index]);
  });
}

// Matches "0,1,2", the default column names of pandas.
bool IsColumnIndexSequence(const Record& record) {
  const std::vector<double> sequence = ExtractArithmeticSequence(record);
  return !sequence.empty() && sequence.front() == 0 &&
         sequence.back() == static_cast<double>(sequence.size() - 1) && !HasFraction(record);
}

// Whether the numeric record `first` differs enough from `rows` to be a possible header.
bool IsHeaderLikeOutlier(const Record& first, Records rows) {
  if (IsYearSequence(first)) return std::ranges::none_of(rows, IsYearSequence);
  if (rows.size() < kMinRowsForHeaderDetection) return false;
  if (!IsColumnIndexSequence(first)) return IsOutOfRangeSequence(first, rows);
  const auto is_not_sequence = [](const Record& row) {
    return ExtractArithmeticSequence(row).empty();
  };
  if (ExtractNumbers(first).size() == 1) return std::ranges::all_of(rows, HasFraction);
  return std::ranges::none_of(rows, IsColumnIndexSequence) &&
         std::ranges::any_of(rows, is_not_sequence);
}

// Matches "3,05" and "-0,5", which are implausible as two integers.
bool IsSplitDecimal(const Record& record) {
  if (record.fields.size() != 2 || !ParseNumber(record.text, ',')) return false;
  const std::string_view fraction_digits = record.fields.back();
  return record.fields.front() == "-0" ||
         (fraction_digits.size() > 1 && fraction_digits.starts_with('0'));
}

bool ContainsAllFeatures(const Record& record, std::span<const std::string> features) {
  if (features.empty() || record.fields.size() < features.size()) return false;
  ColumnIndex index;
  for (const std::string_view field : record.fields) index.AddColumn(field);
  return std::ranges::all_of(features, [&](const auto& name) { return index.HasColumn(name); });
}

// Returns the `rows` that precede the next header, which may have another column order.
Records TakeRowsBeforeNextHeader(Records rows, std::span<const std::string> names) {
  const auto is_header = [&](const Record& row) {
    return !names.empty() && std::ranges::contains(row.fields, names.back()) &&
           ContainsAllFeatures(row, names);
  };
  if (rows.empty()) return rows;
  return {rows.begin(), std::ranges::find_if(rows.subspan(1), is_header)};
}

absl::Status MakeAmbiguousHeaderError(const Record& record) {
  return InvalidArgumentErrorf(
      "line {} could be a header or a row: {}; specify --header or --no-header", record.line_number,
      QuoteExcerpt(record.text));
}

// The first records of a table, split with one candidate separator.
class DialectSample {
 public:
  DialectSample(std::string_view text, RecordSplitter::StreamState stream_state,
                const TableFormat& format, char separator, std::size_t max_records)
      : format_(&format), separator_(separator) {
    RecordSplitter splitter(separator, format.skip_line_count + 1);
    std::map<std::size_t, std::size_t> field_count_histogram;
    for (Record record;
         records_.size() < max_records && splitter.ReadRecord(text, stream_state, record);) {
      const std::size_t record_number_count = CountFieldKinds(record).number_count;
      number_count_ += record_number_count;
      if (record_number_count > 0 &&
          ++field_count_histogram[record.fields.size()] > field_count_histogram[field_count_]) {
        field_count_ = record.fields.size();
      }
      records_.push_back(std::exchange(record, {}));
    }
    end_line_ = splitter.line_number();
    if (number_count_ == 0) {
      for (const Record& record : records_) {
        field_count_ = std::max(field_count_, record.fields.size());
      }
    }
  }

  std::size_t number_count() const { return number_count_; }
  // The most common field count of a row.
  std::size_t field_count() const { return field_count_; }

  bool SplitsMostLines() const {
    const auto is_split = [](const Record& record) { return record.fields.size() > 1; };
    return 2 * std::ranges::count_if(records_, is_split) >= std::ssize(records_);
  }

  absl::StatusOr<TableDialect> BuildDialect(std::span<const std::string> features) {
    for (const Record& record : records_) {
      if (record.fields.size() <= kMaxColumns) continue;
      return InvalidArgumentErrorf("line {} has more than {} fields", record.line_number,
                                   kMaxColumns);
    }
    AnalyzeColumns();
    SOM_ASSIGN_OR_RETURN(const std::optional<std::size_t> header_index, FindHeader(features));
    const std::size_t start_index = header_index ? *header_index : FindFirstRow();
    const Records rows = Records(records_).subspan(header_index ? start_index + 1 : start_index);

    if (!header_index) SOM_RETURN_IF_ERROR(CheckForSplitDecimals(rows));

    TableDialect dialect{.separator = separator_, .has_header = header_index.has_value()};
    dialect.first_row_line = rows.empty() ? end_line_ : rows.front().line_number;
    dialect.columns = header_index ? MakeNamedColumns(records_[start_index], rows)
                                   : MakeUnnamedColumns(features.size());
    std::vector<std::string> names(std::from_range, features);
    if (header_index) {
      dialect.header_text = records_[start_index].text;
      names =
          ExtractHeaderNames(records_[start_index]) | std::ranges::to<std::vector<std::string>>();
    }
    const bool starts_with_units =
        format_->has_units_row && !rows.empty() && !IsDataRow(rows.front());
    const Records first_rows =
        TakeRowsBeforeNextHeader(rows.subspan(starts_with_units ? 1 : 0), names);
    if (header_index && !ContainsAllFeatures(records_[start_index], features)) {
      SOM_RETURN_IF_ERROR(CheckForTextRowAsHeader(records_[start_index], first_rows));
    }
    if (dialect.columns.size() == 1 && !features.empty() && (header_index || start_index == 0)) {
      // In a single column, blank lines before the first number are rows with a missing value.
      dialect.first_row_line =
          (header_index ? records_[start_index].line_number : format_->skip_line_count) + 1;
    }
    for (std::size_t column = 0; column < dialect.columns.size(); ++column) {
      Column::Kind& kind = dialect.columns[column].kind;
      if (kind != Column::Kind::kIndex) kind = InferColumnKind(first_rows, column);
    }
    dialect.decimal_mark = DetectDecimalMark(first_rows, dialect.columns);
    dialect.is_conclusive =
        !rows.empty() || (header_index && ContainsAllFeatures(records_[start_index], features));
    const Records preamble = Records(records_).first(start_index);
    const auto title = std::ranges::find_if(preamble, &Record::GetTrimmedFieldCount);
    if (title != preamble.end()) {
      dialect.diagnostics.push_back(
          std::format("skipped the text above the table, from line {}: {}", title->line_number,
                      QuoteExcerpt(title->text)));
    }
    return dialect;
  }

 private:
  // Whether the options state that there is no header.
  bool IsHeaderless() const { return !format_->has_header.value_or(format_->column_names.empty()); }

  FieldKind GetFieldKind(const Record& record, std::size_t column) const {
    return ClassifyField(GetFieldOrEmpty(record, column), format_->missing_tokens);
  }

  FieldKindCounts CountFieldKinds(const Record& record) const {
    FieldKindCounts counts;
    for (const std::string_view field : record.fields) {
      counts.CountField(ClassifyField(field, format_->missing_tokens));
    }
    return counts;
  }

  // Skips text columns, whose fields do not distinguish a header from a data row.
  FieldKindCounts CountKindsInNumericColumns(const Record& record) const {
    if (numeric_columns_.empty()) return CountFieldKinds(record);
    FieldKindCounts counts;
    for (const std::size_t column : numeric_columns_) {
      counts.CountField(GetFieldKind(record, column));
    }
    return counts;
  }

  void AnalyzeColumns() {
    std::vector<FieldKindCounts> column_counts(field_count_);
    for (const Record& record : records_) {
      if (record.fields.size() != field_count_ || CountFieldKinds(record).number_count == 0) {
        continue;
      }
      for (std::size_t column = 0; column < field_count_; ++column) {
        column_counts[column].CountField(GetFieldKind(record, column));
      }
      trimmed_field_count_ = std::max(trimmed_field_count_, record.GetTrimmedFieldCount());
    }
    if (number_count_ == 0) trimmed_field_count_ = field_count_;
    for (std::size_t column = 0; column < field_count_; ++column) {
      if (column_counts[column].IsMostlyNumeric()) numeric_columns_.push_back(column);
    }
  }

  // The number of excess or missing fields in a candidate header.
  std::size_t CountFieldMismatch(const Record& record) const {
    const std::size_t name_count = ExtractHeaderNames(record).size();
    return name_count < trimmed_field_count_ ? trimmed_field_count_ - name_count
                                             : name_count - std::min(name_count, field_count_);
  }

  bool IsHeaderCandidate(const Record& record) const {
    const FieldKindCounts counts = CountKindsInNumericColumns(record);
    if (counts.text_count <= counts.number_count) return false;
    if (record.text.starts_with('#') && CountFieldMismatch(record) > 0) return false;
    // In a single column, "1.x" is a malformed number.
    if (field_count_ == 1 && StartsWithDigit(record.fields.front())) return false;
    if (record.text.starts_with("sep=")) return false;  // Excel's separator directive.
    // A single field is a title, unless it can be the header of one column with row names or with
    // decimal commas.
    return record.GetTrimmedFieldCount() > 1 || trimmed_field_count_ == 1 ||
           (trimmed_field_count_ == 2 && record.fields.size() == 1);
  }

  bool IsDataRow(const Record& record) const {
    const FieldKindCounts counts = CountKindsInNumericColumns(record);
    return counts.number_count > counts.text_count && record.fields.size() >= trimmed_field_count_;
  }

  // Whether a # or a blank line marks `first` as a title above `second`. Without numeric columns
  // every row resembles a header, so a blank line is ignored.
  bool IsTitleAbove(const Record& first, const Record& second) const {
    return first.text.starts_with('#') || (second.follows_blank_line && !numeric_columns_.empty());
  }

  absl::StatusOr<std::optional<std::size_t>> FindHeader(
      std::span<const std::string> features) const {
    if (IsHeaderless()) return std::nullopt;
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < records_.size(); ++i) {
      const Record& record = records_[i];
      const bool is_comment = record.text.starts_with('#');
      if (ContainsAllFeatures(record, features) &&
          (!is_comment || CountFieldMismatch(record) == 0)) {
        return i;
      }
      if (IsDataRow(record)) {
        if (best) return best;
        SOM_ASSIGN_OR_RETURN(const bool is_header,
                             IsNumericHeader(Records(records_).subspan(i), features));
        return is_header ? std::optional(i) : std::nullopt;
      }
      const bool is_forced_header = format_->has_header == true && CountFieldMismatch(record) == 0;
      if (!is_forced_header && !IsHeaderCandidate(record)) continue;
      // Of two equally good candidates the first is the header and the second an invalid row,
      // unless the first is a title.
      const bool is_best_a_title = best && IsTitleAbove(records_[*best], record);
      if (!best || CountFieldMismatch(record) <
                       CountFieldMismatch(records_[*best]) + (is_best_a_title ? 1 : 0)) {
        best = i;
      }
    }
    return best;
  }

  // Whether the first of `records` is a header of numeric names, such as the pandas default. Fails
  // if that is ambiguous.
  absl::StatusOr<bool> IsNumericHeader(Records records,
                                       std::span<const std::string> features) const {
    if (format_->has_header) return *format_->has_header;
    const Record& first = records.front();
    const Records rows = records.subspan(1);
    if (rows.empty()) return false;
    const std::vector<double> sequence = ExtractArithmeticSequence(first);
    const bool is_index_sequence = IsColumnIndexSequence(first);
    if (is_index_sequence && first.fields.front().empty() && !rows.front().fields.front().empty()) {
      return true;
    }
    const bool has_enough_rows = rows.size() >= kMinRowsForHeaderDetection;
    if (has_enough_rows && is_index_sequence && sequence.size() >= 2 &&
        std::ranges::all_of(rows, HasFraction)) {
      return true;
    }

    const bool is_name_sequence =
        is_index_sequence ? sequence.size() >= 4 : sequence.size() >= 3 && sequence.front() >= 100;
    const auto is_sequence = [](const Record& row) {
      return !ExtractArithmeticSequence(row).empty();
    };
    // Inference skips the outlier test: the feature names are known, and the first row may be an
    // anomaly.
    if ((has_enough_rows && is_name_sequence && std::ranges::none_of(rows, is_sequence)) ||
        (features.empty() && IsHeaderLikeOutlier(first, rows))) {
      return MakeAmbiguousHeaderError(first);
    }
    return false;
  }

  // Without numeric columns, a data row is detectable only by a value that recurs in its column.
  absl::Status CheckForTextRowAsHeader(const Record& header, Records rows) const {
    if (format_->has_header || !numeric_columns_.empty()) return absl::OkStatus();
    for (const Record& row : rows) {
      for (const auto& [name, field] : std::views::zip(header.fields, row.fields)) {
        if (!name.empty() && name == field) return MakeAmbiguousHeaderError(header);
      }
    }
    return absl::OkStatus();
  }

  // Without a header, one column with decimal commas is ambiguous with two integer columns.
  absl::Status CheckForSplitDecimals(Records rows) const {
    if (separator_ != ',' || format_->separator != 0) return absl::OkStatus();
    const auto split = std::ranges::find_if(rows, IsSplitDecimal);
    const auto is_one_number = [](const Record& row) {
      return ParseNumber(row.text, ',').has_value();
    };
    if (split == rows.end() || !std::ranges::all_of(rows, is_one_number)) return absl::OkStatus();
    return InvalidArgumentErrorf(
        "line {} could be one number or two: {}; specify --decimal comma or --separator ,",
        split->line_number, QuoteExcerpt(split->text));
  }

  // Returns the index of the first data record in a table without a header.
  std::size_t FindFirstRow() const {
    const auto is_title = [&](const Record& record) {
      if (record.text.starts_with("# ") || record.text.starts_with("sep=")) return true;
      if (IsHeaderless()) return false;
      const FieldKindCounts counts = CountFieldKinds(record);
      return record.GetTrimmedFieldCount() == 1 && trimmed_field_count_ > 1 &&
             counts.text_count == 1;
    };
    return static_cast<std::size_t>(std::ranges::find_if_not(records_, is_title) -
                                    records_.begin());
  }

  // Returns the fields of `header`, without the "# " prefix that numpy.savetxt writes.
  std::vector<std::string_view> ExtractHeaderNames(const Record& header) const {
    std::vector names(std::from_range,
                      header.fields | std::views::take(header.GetTrimmedFieldCount()));
    if (!header.text.starts_with("# ") || names.empty()) return names;
    if (separator_ == ' ') {
      names.erase(names.begin());
    } else if (names.front().size() > 1) {
      names.front().remove_prefix(1);
    }
    return names;
  }

  // R writes no header field for row names, and quotes them by default.
  bool HasRowNames(std::size_t name_count, Records rows) const {
    if (rows.empty() || name_count + 1 != trimmed_field_count_) return false;
    if (rows.front().text.starts_with('"')) return true;
    const auto is_row_number = [](const auto& indexed_row) {
      const auto& [index, row] = indexed_row;
      return row.fields.front() == std::to_string(index + 1);
    };
    return name_count > 1 && (InferColumnKind(rows, 0) != Column::Kind::kNumeric ||
                              std::ranges::all_of(std::views::enumerate(rows), is_row_number));
  }

  std::vector<Column> MakeNamedColumns(const Record& header, Records rows) const {
    std::vector<std::string_view> names = ExtractHeaderNames(header);
    const bool allows_unnamed_columns =
        separator_ != ' ' && header.fields.size() >= trimmed_field_count_;
    if (allows_unnamed_columns) {
      names.resize(std::max(names.size(), rows.empty() ? 0 : trimmed_field_count_));
    }
    if (HasRowNames(names.size(), rows)) names.insert(names.begin(), "");
    std::vector<Column> columns;
    bool has_seen_name = false;
    for (const std::string_view field : names) {
      const std::string_view name = TrimWhitespace(field);
      has_seen_name = has_seen_name || !name.empty();
      // A pandas MultiIndex has one empty header field per level.
      const bool is_index = !has_seen_name || name.starts_with("Unnamed: 0");
      columns.push_back(
          {.name = name.empty() ? std::format("column{}", columns.size() + 1) : std::string(name),
           .kind = is_index ? Column::Kind::kIndex : Column::Kind::kNumeric});
    }
    return columns;
  }

  // Trailing empty fields count as columns only up to the expected column count.
  std::vector<Column> MakeUnnamedColumns(std::size_t feature_count) const {
    const std::size_t expected_count = std::max(feature_count, format_->column_names.size());
    std::vector<Column> columns(
        std::max(trimmed_field_count_, std::min(field_count_, expected_count)));
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i].name = MakeDefaultColumnName(i);
    return columns;
  }

  Column::Kind InferColumnKind(Records rows, std::size_t column) const {
    ColumnKindDetector detector;
    for (const Record& row : rows) {
      detector.AddField(GetFieldOrEmpty(row, column), GetFieldKind(row, column));
    }
    return detector.InferKind();
  }

  char DetectDecimalMark(Records rows, std::span<const Column> columns) const {
    if (format_->decimal_mark != 0) return format_->decimal_mark;
    std::map<char, std::size_t> mark_counts;
    for (const Record& row : rows) {
      for (const auto& [field, column] : std::views::zip(row.fields, columns)) {
        if (column.kind == Column::Kind::kNumeric) ++mark_counts[InferDecimalMark(field)];
      }
    }
    if (mark_counts[','] > mark_counts['.']) return ',';
    return mark_counts['.'] > 0 || separator_ == ',' ? '.' : '\0';
  }

  const TableFormat* format_;
  char separator_;
  std::vector<Record> records_;
  std::size_t end_line_ = 1;
  std::size_t number_count_ = 0;
  std::size_t field_count_ = 0;
  std::size_t trimmed_field_count_ = 0;  // Excludes trailing columns that are always empty.
  std::vector<std::size_t> numeric_columns_;
};

// Returns the separator that yields the most numeric fields. The comma loses ties, since it may be
// a decimal mark.
char DetectSeparator(std::string_view text, RecordSplitter::StreamState stream_state,
                     const TableFormat& format) {
  struct Candidate {
    char separator = ',';
    std::size_t number_count = 0;
    std::size_t field_count = 1;
    bool splits_most_lines = false;
  };
  Candidate best;
  for (const char separator : std::string_view("\t;,| ")) {
    // Spaces are common inside fields, so they apply only if no other separator splits most lines.
    if (!text.contains(separator) || (separator == ' ' && best.splits_most_lines)) continue;
    if (separator == ',' && format.decimal_mark == ',' && !text.contains('"')) continue;
    const DialectSample sample(text, stream_state, format, separator, kMaxSeparatorSampleRecords);
    const bool has_more_names = best.number_count == 0 && sample.field_count() > best.field_count;
    const bool ties_single_column =
        best.field_count == 1 && sample.number_count() == best.number_count;
    if (sample.number_count() > best.number_count || has_more_names ||
        (ties_single_column && sample.field_count() > 1)) {
      best = {.separator = separator,
              .number_count = sample.number_count(),
              .field_count = sample.field_count(),
              .splits_most_lines = sample.SplitsMostLines()};
    }
  }
  if (best.field_count > 1) return best.separator;
  // A single column may have spaces in its name and decimal commas in its values.
  return format.decimal_mark == ',' ? ';' : ',';
}

}  // namespace

absl::StatusOr<TableDialect> DetectDialect(std::string_view sample,
                                           RecordSplitter::StreamState stream_state,
                                           const TableFormat& format,
                                           std::span<const std::string> features) {
  const char separator =
      format.separator != 0 ? format.separator : DetectSeparator(sample, stream_state, format);
  return DialectSample(sample, stream_state, format, separator, kMaxSampleRecords)
      .BuildDialect(features);
}

bool IsComment(const Record& record, std::span<const Column> columns) {
  if (!record.text.starts_with('#')) return false;
  const bool is_first_column_numeric = columns.front().kind == Column::Kind::kNumeric;
  return (is_first_column_numeric && record.text.starts_with("# ")) ||
         (record.fields.size() == 1 && columns.size() > 1);
}

}  // namespace som::client
