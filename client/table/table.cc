#include "client/table/table.h"

#include <array>
#include <format>
#include <string_view>
#include <utility>

#include "client/table/buffered_reader.h"
#include "client/table/json_lines_table.h"
#include "client/table/npy_table.h"
#include "client/table/text_table.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

struct FileSignature {
  std::string_view magic_bytes;
  std::string_view description;
};

constexpr std::array kUnsupportedFormats = {
    FileSignature{"\x1F\x8B",
                  "compressed with gzip; pipe it through zcat and specify - as the file"},
    FileSignature{"PK\x03\x04",
                  "a zip archive, such as .xlsx or .npz; save the table as CSV or .npy"},
    FileSignature{"\xD0\xCF\x11\xE0", "an Excel workbook; save the table as CSV"},
    FileSignature{"PAR1\x15", "a Parquet file; save the table as CSV or .npy"},
};

absl::Status ConvertToUtf8(BufferedReader& reader, const std::string& encoding) {
  const std::string_view prefix = reader.buffered_data();
  if (prefix.starts_with("\xFF\xFE") || prefix.starts_with("\xFE\xFF")) {
    SOM_RETURN_IF_ERROR(reader.SetEncoding(encoding.empty() ? "UTF-16" : encoding));
  } else if (!encoding.empty()) {
    SOM_RETURN_IF_ERROR(reader.SetEncoding(encoding));
  }
  reader.ConsumeBytes(reader.buffered_data().size() -
                      StripByteOrderMark(reader.buffered_data()).size());
  if (reader.buffered_data().substr(0, reader.buffered_data().find('\n')).contains('\0')) {
    return InvalidArgumentErrorf(
        "file is not a text table or a .npy array; if it is UTF-16 or UTF-32 text, specify "
        "--encoding, such as --encoding UTF-16LE");
  }
  return absl::OkStatus();
}

absl::Status SkipLines(BufferedReader& reader, std::size_t line_count) {
  while (line_count > 0 && !(reader.at_eof() && reader.buffered_data().empty())) {
    const std::size_t end = reader.buffered_data().find_first_of("\r\n");
    if (end == std::string_view::npos) {
      reader.ConsumeBytes(reader.buffered_data().size());
      SOM_RETURN_IF_ERROR(reader.EnsureBuffered(1));
      continue;
    }
    reader.ConsumeBytes(end);
    if (reader.buffered_data().starts_with('\r')) SOM_RETURN_IF_ERROR(reader.EnsureBuffered(2));
    reader.ConsumeBytes(reader.buffered_data().starts_with("\r\n") ? 2 : 1);
    --line_count;
  }
  return absl::OkStatus();
}

// Buffers the first line that is not blank, or enough of it to detect the format.
absl::Status BufferFirstLine(BufferedReader& reader) {
  constexpr std::size_t kMaxPrefixBytes = std::size_t{1} << 18;
  while (!reader.at_eof() && reader.buffered_data().size() < kMaxPrefixBytes) {
    const std::string_view text = reader.buffered_data();
    if (text.find_first_of("\r\n", text.find_first_not_of(" \t\r\n")) != std::string_view::npos) {
      break;
    }
    SOM_RETURN_IF_ERROR(reader.FillBuffer());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Table>> OpenDetectedFormat(BufferedReader reader,
                                                          const TableFormat& format,
                                                          const TableReadOptions& options) {
  // The first line of a streaming table may be shorter than any signature, so stop at a newline.
  while (reader.buffered_data().size() < kNpySignature.size() &&
         !reader.buffered_data().contains('\n') && !reader.at_eof()) {
    SOM_RETURN_IF_ERROR(reader.FillBuffer());
  }
  if (reader.buffered_data().starts_with(kNpySignature)) {
    return OpenNpyTable(std::move(reader), options);
  }
  for (const auto& [magic_bytes, description] : kUnsupportedFormats) {
    if (reader.buffered_data().starts_with(magic_bytes)) {
      return InvalidArgumentErrorf("file is {}", description);
    }
  }
  SOM_RETURN_IF_ERROR(ConvertToUtf8(reader, format.encoding));
  SOM_RETURN_IF_ERROR(SkipLines(reader, format.skip_line_count));
  SOM_RETURN_IF_ERROR(BufferFirstLine(reader));
  if (format.separator == 0 && StartsWithJson(reader.buffered_data())) {
    return OpenJsonLinesTable(std::move(reader), format, options);
  }
  return OpenTextTable(std::move(reader), format, options);
}

}  // namespace

Table::Table(std::vector<Column> columns, bool has_header, std::vector<std::string> diagnostics)
    : columns_(std::move(columns)), has_header_(has_header), diagnostics_(std::move(diagnostics)) {}

absl::StatusOr<std::unique_ptr<Table>> Table::Open(const std::string& path,
                                                   const TableFormat& format,
                                                   const TableReadOptions& options) {
  SOM_ASSIGN_OR_RETURN(BufferedReader reader, BufferedReader::Open(path));
  SOM_ASSIGN_OR_RETURN(auto table, OpenDetectedFormat(std::move(reader), format, options));
  if (!format.column_names.empty()) SOM_RETURN_IF_ERROR(table->RenameColumns(format.column_names));
  return table;
}

absl::Status Table::RenameColumns(const std::vector<std::string>& names) {
  if (names.size() != columns_.size()) {
    return InvalidArgumentErrorf("--columns has {}, but the table has {}",
                                 FormatCountWithNoun(names.size(), "name"),
                                 FormatCountWithNoun(columns_.size(), "column"));
  }
  for (std::size_t i = 0; i < names.size(); ++i) columns_[i].name = names[i];
  has_header_ = true;
  return absl::OkStatus();
}

std::string MakeDefaultColumnName(std::size_t column_index) {
  return std::format("f{}", column_index);
}

absl::Status MakeLineTooLongError(std::size_t line_number) {
  return InvalidArgumentErrorf("line {} is longer than {} MiB", line_number, kMaxLineBytes >> 20U);
}

std::string FormatInvalidUtf8Error(std::string_view text) {
  return QuoteExcerpt(text) +
         " is not UTF-8; specify the file's --encoding, such as latin1 or cp1252";
}

}  // namespace som::client
