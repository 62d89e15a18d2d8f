#include "client/table/npy_header.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <ranges>
#include <string>
#include <string_view>
#include <system_error>

#include "client/table/npy_table.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

constexpr std::size_t kMaxHeaderBytes = std::size_t{1} << 20;

absl::StatusOr<std::string> ReadHeaderBytes(BufferedReader& reader, std::size_t byte_count) {
  std::string bytes(byte_count, '\0');
  SOM_ASSIGN_OR_RETURN(const std::size_t bytes_read, reader.ReadBytes(bytes));
  if (bytes_read < byte_count) {
    return InvalidArgumentErrorf("file is truncated within the .npy header");
  }
  return bytes;
}

absl::StatusOr<std::string> ReadHeaderDictionary(BufferedReader& reader) {
  SOM_ASSIGN_OR_RETURN(const std::string prefix, ReadHeaderBytes(reader, kNpySignature.size() + 2));
  const int version = static_cast<unsigned char>(prefix[kNpySignature.size()]);
  if (version < 1 || version > 3) {
    return InvalidArgumentErrorf(".npy version must be in [1, 3], got {}", version);
  }
  SOM_ASSIGN_OR_RETURN(const std::string little_endian_length,
                       ReadHeaderBytes(reader, version == 1 ? 2 : 4));
  std::size_t length = 0;
  for (const char byte : std::views::reverse(little_endian_length)) {
    length = length << 8U | static_cast<unsigned char>(byte);
  }
  if (length > kMaxHeaderBytes) {
    return InvalidArgumentErrorf(".npy header length must be <= {} bytes, got {}", kMaxHeaderBytes,
                                 length);
  }
  return ReadHeaderBytes(reader, length);
}

// Returns the suffix of the Python dict literal `dictionary` that starts at the value of `key`, or
// "" if there is no such key.
std::string_view FindDictionaryValue(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  return colon == std::string_view::npos ? "" : TrimWhitespace(dictionary.substr(colon + 1));
}

bool ParseUint64(std::string_view text, std::uint64_t& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

absl::Status ParseDtype(std::string_view value, NpyHeader& header) {
  if (value.starts_with('[')) {
    return InvalidArgumentErrorf(
        "structured arrays with named fields are not supported; save a plain array of numbers, or "
        "CSV");
  }
  const std::string_view dtype = value.substr(1, value.find_first_of("'\"", 1) - 1);
  std::uint64_t item_bytes = 0;
  if (dtype.size() < 3 || !std::string_view("<>|=").contains(dtype[0]) ||
      !std::string_view("biuf").contains(dtype[1]) || !ParseUint64(dtype.substr(2), item_bytes)) {
    return InvalidArgumentErrorf(
        "dtype {} is not a real number type; convert the array with astype(float)",
        QuoteExcerpt(dtype));
  }
  header.needs_byte_swap = dtype[0] == (std::endian::native == std::endian::little ? '>' : '<');
  header.dtype_kind = dtype[1];
  header.item_bytes = item_bytes;
  return absl::OkStatus();
}

bool ParseShape(std::string_view value, std::vector<std::uint64_t>& shape) {
  if (!value.starts_with('(') || !value.contains(')')) return false;
  for (const auto part : std::views::split(value.substr(1, value.find(')') - 1), ',')) {
    std::string_view length = TrimWhitespace(std::string_view(part));
    if (length.ends_with('L')) length.remove_suffix(1);  // Python 2 long literal.
    if (!length.empty() && !ParseUint64(length, shape.emplace_back())) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(BufferedReader& reader) {
  SOM_ASSIGN_OR_RETURN(const std::string dictionary, ReadHeaderDictionary(reader));
  const std::string_view dtype = FindDictionaryValue(dictionary, "descr");
  const std::string_view order = FindDictionaryValue(dictionary, "fortran_order");
  NpyHeader header{.fortran_order = order.starts_with("True")};
  if (!dtype.empty()) SOM_RETURN_IF_ERROR(ParseDtype(dtype, header));
  if (dtype.empty() || !(header.fortran_order || order.starts_with("False")) ||
      !ParseShape(FindDictionaryValue(dictionary, "shape"), header.shape)) {
    return InvalidArgumentErrorf("malformed .npy header: {}", QuoteExcerpt(dictionary));
  }
  return header;
}

}  // namespace som::client
