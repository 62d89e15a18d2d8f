#include "client/table/json_lines_table.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/table/column_kind_detector.h"
#include "client/table/name_list.h"
#include "client/table/number_parser.h"
#include "client/table/record_splitter.h"
#include "client/table/row_parser.h"
#include "core/util/column_index.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

using JsonValue = simdjson::dom::element;
// Receives a value and its path. Returns whether to visit the values that it contains.
using JsonVisitor = absl::FunctionRef<bool(const std::string& path, JsonValue value)>;

constexpr std::string_view kJsonWhitespace = " \t\r\n";

std::string_view SkipJsonWhitespace(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kJsonWhitespace), text.size()));
}

// Removes the lines up to the first that is not blank from `text`, and sets `line` to that one.
// Returns false if there is no such complete line. Adds the removed lines to `line.line_number`.
bool SplitJsonLine(std::string_view& text, bool at_eof, Record& line) {
  while (text.contains('\n') || (at_eof && !text.empty())) {
    line.text = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.text.size() + 1, text.size()));
    ++line.line_number;
    line.text = StripByteOrderMark(line.text);
    if (!SkipJsonWhitespace(line.text).empty()) return true;
  }
  return false;
}

// Returns false at the end of the file, or if `blocking` is false and no line is available.
absl::StatusOr<bool> ReadJsonLine(BufferedReader& reader, bool blocking, Record& line) {
  while (true) {
    std::string_view text = reader.buffered_data();
    const bool has_line = SplitJsonLine(text, reader.at_eof(), line);
    reader.ConsumeBytes(reader.buffered_data().size() - text.size());
    if (has_line || reader.at_eof()) return has_line;
    if (text.size() > kMaxLineBytes) return MakeLineTooLongError(line.line_number + 1);
    if (!blocking && !reader.IsReadable()) return false;
    SOM_RETURN_IF_ERROR(reader.FillBuffer());
  }
}

std::string_view DescribeJsonError(simdjson::error_code error, std::string_view text) {
  if (text.starts_with('[')) return "convert an array of objects with jq -c '.[]'";
  if (!SkipJsonWhitespace(text).starts_with('{')) return "not an object";
  if (text.contains('\r')) return "lines must end with LF or CRLF, not CR";
  if (text.ends_with(',')) return "remove the trailing comma";
  if (error == simdjson::UTF8_ERROR) return "not UTF-8; specify the file's --encoding";
  if (text.contains("NaN") || text.contains("Infinity")) {
    return "JSON has no NaN or Infinity; write null";
  }
  if (text == "{") return "compact the file with jq -c .";
  return simdjson::error_message(error);
}

// Parses lines, and visits the values of each in document order.
class JsonFlattener {
 public:
  absl::Status VisitLine(const Record& line, JsonVisitor visit) {
    JsonValue root;
    const simdjson::error_code error = parser_.parse(line.text.data(), line.text.size()).get(root);
    if (error != simdjson::SUCCESS || !root.is_object()) {
      const std::string_view text =
          line.text.substr(0, line.text.find_last_not_of(kJsonWhitespace) + 1);
      return InvalidArgumentErrorf("line {}: expected one JSON object per line, got {} ({})",
                                   line.line_number, QuoteExcerpt(text),
                                   DescribeJsonError(error, text));
    }
    path_.clear();
    VisitChildren(root, visit);
    return absl::OkStatus();
  }

 private:
  // The parser limits the recursion depth.
  void VisitChildren(JsonValue parent, JsonVisitor visit) {
    const std::size_t prefix_size = path_.size();
    const auto visit_child = [&](std::string_view key, JsonValue child) {
      path_.resize(prefix_size);
      path_ += key;
      if (!visit(path_, child)) return;
      path_ += '.';
      VisitChildren(child, visit);
    };
    if (simdjson::dom::object object; parent.get(object) == simdjson::SUCCESS) {
      for (const auto& [key, child] : object) visit_child(key, child);
    } else if (simdjson::dom::array array; parent.get(array) == simdjson::SUCCESS) {
      for (std::size_t index = 0; const JsonValue child : array) {
        visit_child(std::to_string(index++), child);
      }
    }
  }

  simdjson::dom::parser parser_;
  std::string path_;
};

// No feature has a longer name. The limit keeps the total size of a line's paths linear.
bool IsExpandable(std::string_view path, JsonValue value) {
  constexpr std::size_t kMaxPathBytes = 256;
  return (value.is_object() || value.is_array()) && path.size() < kMaxPathBytes;
}

// Whether `value` is an array with an element other than a number or null.
bool IsNonNumericArray(JsonValue value) {
  simdjson::dom::array array;
  if (value.get(array) != simdjson::SUCCESS) return false;
  bool is_numeric = true;
  for (const JsonValue element : array) is_numeric &= element.is_number() || element.is_null();
  return !is_numeric;
}

// Returns `value` as the field of a text table. The result may point into `storage`.
std::string_view FormatJsonField(JsonValue value, std::string& storage) {
  using enum simdjson::dom::element_type;
  switch (value.type()) {
    case STRING:
      return value.get_string().value_unsafe();
    case INT64:
      return storage = std::to_string(value.get_int64().value_unsafe());
    case DOUBLE: {
      // 200.0 and 200 are one number in JSON, and so one category.
      const double number = value.get_double().value_unsafe();
      const bool is_integer = number == std::trunc(number) && std::abs(number) < 1e15;
      return storage = is_integer ? std::to_string(static_cast<std::int64_t>(number))
                                  : std::format("{}", number);
    }
    default:
      return storage = simdjson::minify(value);
  }
}

// Finds the columns of JSON lines, in the order of their first occurrence.
class JsonColumnScanner {
 public:
  explicit JsonColumnScanner(const TableFormat& format) : format_(&format) {}

  absl::Status AddLine(const Record& line) {
    SOM_RETURN_IF_ERROR(flattener_.VisitLine(
        line, [this](const std::string& path, JsonValue value) { return AddValue(path, value); }));
    if (paths_.size() < kMaxColumns) return absl::OkStatus();
    return InvalidArgumentErrorf("line {}: the table has too many distinct keys; the limit is {}",
                                 line.line_number, kMaxColumns - 1);
  }

  std::vector<Column> BuildColumns() const {
    std::vector<Column> columns;
    for (const PathStats& stats : paths_) {
      if (stats.has_scalar) {
        columns.push_back({.name = stats.path, .kind = stats.detector.InferKind()});
      } else if (stats.has_non_numeric_array) {
        columns.push_back({.name = stats.path, .kind = Column::Kind::kArray});
      } else if (!stats.has_children) {
        columns.push_back({.name = stats.path, .kind = Column::Kind::kNull});
      }
    }
    return columns;
  }

 private:
  // What occurred at one path, other than null.
  struct PathStats {
    std::string path;
    ColumnKindDetector detector;
    bool has_scalar = false;
    bool has_non_numeric_array = false;
    bool has_children = false;
  };

  bool AddValue(const std::string& path, JsonValue value) {
    if (paths_.size() == kMaxColumns) return false;
    const auto [entry, is_new] = path_indices_.try_emplace(path, paths_.size());
    if (is_new) paths_.push_back({.path = path});
    PathStats& stats = paths_[entry->second];
    if (value.is_null()) return false;
    if (IsNonNumericArray(value)) {
      stats.has_non_numeric_array = true;
      return false;
    }
    if (IsExpandable(path, value)) {
      stats.has_children = true;
      return true;
    }
    stats.has_scalar = true;
    if (value.is_number()) {
      stats.detector.AddField("", FieldKind::kNumber);
    } else {
      std::string storage;
      const std::string_view field = FormatJsonField(value, storage);
      stats.detector.AddField(field, ClassifyField(field, format_->missing_tokens));
    }
    return false;
  }

  const TableFormat* format_;
  JsonFlattener flattener_;
  std::vector<PathStats> paths_;
  std::unordered_map<std::string, std::size_t> path_indices_;
};

// Consumes no input.
absl::StatusOr<std::vector<Column>> ScanJsonColumns(BufferedReader& reader,
                                                    const TableFormat& format, bool is_streaming) {
  JsonColumnScanner scanner(format);
  Record line{.line_number = format.skip_line_count};
  if (is_streaming) {
    // A malformed line is reported when it is read as a row.
    for (std::string_view text = reader.buffered_data();
         SplitJsonLine(text, reader.at_eof(), line);) {
      scanner.AddLine(line).IgnoreError();
    }
    return scanner.BuildColumns();
  }
  SOM_RETURN_IF_ERROR(reader.MakeSeekable());
  const std::uint64_t start_offset = reader.offset();
  while (true) {
    SOM_ASSIGN_OR_RETURN(const bool has_line, ReadJsonLine(reader, /*blocking=*/true, line));
    if (!has_line) break;
    SOM_RETURN_IF_ERROR(scanner.AddLine(line));
  }
  SOM_RETURN_IF_ERROR(reader.SeekToOffset(start_offset));
  return scanner.BuildColumns();
}

// Appends the columns that `options` names and `columns` lacks. Returns a diagnostic about them, if
// there are any.
std::vector<std::string> AddAbsentColumns(const TableReadOptions& options,
                                          std::vector<Column>& columns) {
  ColumnIndex index;
  for (const Column& column : columns) index.AddColumn(column.name);
  std::vector<std::string> absent_names;
  const auto add_if_absent = [&](std::string_view name) {
    if (index.HasColumn(name) || std::ranges::contains(absent_names, name)) return;
    absent_names.emplace_back(name);
    columns.push_back({.name = std::string(name), .kind = Column::Kind::kNull});
  };
  std::ranges::for_each(options.model_features, add_if_absent);
  for (const std::string& list : options.expected_columns) {
    std::ranges::for_each(SplitNameList(list, index), add_if_absent);
  }
  if (absent_names.empty()) return {};
  return {std::format("{} no key {}; an absent key is a missing value",
                      options.is_streaming ? "the first lines have" : "the file has",
                      FormatNameList(absent_names))};
}

class JsonLinesTable final : public Table {
 public:
  JsonLinesTable(BufferedReader reader, std::vector<Column> table_columns,
                 std::vector<std::string> table_diagnostics, const TableFormat& format,
                 bool is_streaming)
      : Table(std::move(table_columns), /*has_header=*/true, std::move(table_diagnostics)),
        reader_(std::move(reader)),
        row_parser_(columns(),
                    NumberParser('.', /*point_is_ambiguous=*/false, format.missing_tokens)),
        is_streaming_(is_streaming),
        line_{.line_number = format.skip_line_count},
        field_storage_(columns().size()) {
    for (const Column& column : columns()) index_.AddColumn(column.name);
  }

  absl::Status ReadBatch(const ColumnSelection& selection, std::size_t max_rows,
                         TableBatch& batch) override {
    row_parser_.BeginBatch(selection, max_rows, batch);
    MarkSelectedColumns(selection);
    is_input_drained_ = false;
    for (std::size_t text_bytes = 0; batch.row_count < max_rows && text_bytes < kMaxBatchTextBytes;
         text_bytes += line_.text.size()) {
      SOM_ASSIGN_OR_RETURN(
          const bool has_line,
          ReadJsonLine(reader_, /*blocking=*/!is_streaming_ || batch.row_count == 0, line_));
      if (!has_line) {
        is_input_drained_ = !reader_.at_eof();
        return reader_.at_eof() ? row_parser_.ValidateInferredTextColumns() : absl::OkStatus();
      }
      if (const absl::Status status = ParseLine(selection); status.ok()) {
        row_parser_.AppendRow(line_, batch);
      } else {
        SOM_RETURN_IF_ERROR(row_parser_.AppendInvalidRow(line_, status, batch));
      }
    }
    return absl::OkStatus();
  }

  bool is_input_drained() const override { return is_input_drained_; }

 private:
  void MarkSelectedColumns(const ColumnSelection& selection) {
    is_selected_.assign(columns().size(), false);
    for (const auto* indices :
         {&selection.features, &selection.passthrough, &selection.inferred_text_columns}) {
      for (const std::size_t column : *indices) is_selected_[column] = true;
    }
    if (selection.label) is_selected_[*selection.label] = true;
    if (selection.weight) is_selected_[*selection.weight] = true;
  }

  absl::Status ParseLine(const ColumnSelection& selection) {
    SOM_RETURN_IF_ERROR(ExtractFields());
    if (const absl::Status status = row_parser_.ParseNumbers(line_); !status.ok()) {
      return InvalidArgumentErrorf(
          "{}{}", GetMessage(status),
          selection.allow_invalid_rows ? "" : " (see --missing, --categorical and --ignore)");
    }
    return row_parser_.ParseOtherFields(line_);
  }

  // Sets the fields of the selected columns. An absent key or null leaves its field empty.
  absl::Status ExtractFields() {
    line_.fields.assign(columns().size(), {});
    absl::Status status;
    const auto set_field = [&](const std::string& path, JsonValue value) {
      for (const std::size_t column : index_.FindColumns(path)) {
        if (!is_selected_[column] || value.is_null()) continue;
        if (!line_.fields[column].empty()) {
          status.Update(InvalidArgumentErrorf("line {}: key {} occurs twice", line_.line_number,
                                              QuoteExcerpt(path)));
        }
        line_.fields[column] = FormatJsonField(value, field_storage_[column]);
      }
      return IsExpandable(path, value);
    };
    SOM_RETURN_IF_ERROR(flattener_.VisitLine(line_, set_field));
    return status;
  }

  BufferedReader reader_;
  RowParser row_parser_;
  JsonFlattener flattener_;
  ColumnIndex index_;
  bool is_streaming_;
  bool is_input_drained_ = false;
  Record line_;
  // One per column.
  std::vector<bool> is_selected_;
  std::vector<std::string> field_storage_;
};

}  // namespace

bool StartsWithJson(std::string_view text) {
  text = SkipJsonWhitespace(text);
  const std::string_view line = text.substr(0, text.find('\n'));
  // A text table may start with a GUID in braces, or with a unit or a timestamp in brackets.
  if (line.starts_with('{')) return line.starts_with("{}") || line.find(':') <= line.find('}');
  if (line.starts_with('[')) {
    const std::string_view rest = SkipJsonWhitespace(text.substr(1));
    if (rest.starts_with('{') || rest.starts_with('[') ||
        (line.contains(',') && line.find(']') == line.find_last_not_of(kJsonWhitespace)))
      return true;
  }
  // The first line may be truncated, or a comment.
  return SkipJsonWhitespace(text.substr(line.size())).starts_with("{\"");
}

absl::StatusOr<std::unique_ptr<Table>> OpenJsonLinesTable(BufferedReader reader,
                                                          const TableFormat& format,
                                                          const TableReadOptions& options) {
  if (!format.column_names.empty()) {
    return InvalidArgumentErrorf(
        "--columns does not apply to JSON Lines, whose keys name the columns");
  }
  SOM_ASSIGN_OR_RETURN(std::vector<Column> columns,
                       ScanJsonColumns(reader, format, options.is_streaming));
  std::vector<std::string> diagnostics = AddAbsentColumns(options, columns);
  return std::make_unique<JsonLinesTable>(std::move(reader), std::move(columns),
                                          std::move(diagnostics), format, options.is_streaming);
}

}  // namespace som::client
