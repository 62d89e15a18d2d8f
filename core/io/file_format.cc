#include "core/io/file_format.h"

#include <xxhash.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

namespace som {
namespace {

static_assert(std::endian::native == std::endian::little);

using FormatVersion = std::uint32_t;
using Checksum = std::uint64_t;

template <typename Integer>
void AppendInteger(Integer value, std::string& bytes) {
  bytes.append_range(std::bit_cast<std::array<char, sizeof(Integer)>>(value));
}

template <typename Integer>
Integer ReadInteger(std::string_view bytes, std::size_t offset) {
  Integer value = 0;
  std::memcpy(&value, &bytes[offset], sizeof(value));
  return value;
}

Checksum ComputeChecksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace

std::string WriteFileHeader(FileKind kind, FormatVersion format_version,
                            std::size_t payload_bytes) {
  std::string file(kind.magic);
  AppendInteger(format_version, file);
  file.reserve(file.size() + payload_bytes + sizeof(Checksum));
  return file;
}

void AppendChecksum(std::string& file) { AppendInteger(ComputeChecksum(file), file); }

absl::StatusOr<std::string_view> ExtractPayload(FileKind kind, std::string_view file) {
  const std::size_t payload_begin = kind.magic.size() + sizeof(FormatVersion);
  if (!file.starts_with(kind.magic)) {
    return InvalidArgumentErrorf("not a somd {}: invalid magic number", kind.display_name);
  }
  if (file.size() < payload_begin + sizeof(Checksum)) {
    return InvalidArgumentErrorf("the {} is truncated: only {} bytes", kind.display_name,
                                 file.size());
  }

  // A newer format may have a different trailer, so check the version before the checksum.
  const auto version = ReadInteger<FormatVersion>(file, kind.magic.size());
  if (version > kind.max_format_version) {
    return FailedPreconditionErrorf(
        "the {} has format version {}, but this somd supports versions up to {}; use a newer "
        "release",
        kind.display_name, version, kind.max_format_version);
  }
  const std::size_t payload_end = file.size() - sizeof(Checksum);
  if (version == 0 ||
      ReadInteger<Checksum>(file, payload_end) != ComputeChecksum(file.substr(0, payload_end))) {
    return InvalidArgumentErrorf("the {} is corrupt or truncated: checksum mismatch",
                                 kind.display_name);
  }
  if (!std::in_range<int>(payload_end))
    return InvalidArgumentErrorf("the {} is larger than 2 GiB", kind.display_name);
  return file.substr(payload_begin, payload_end - payload_begin);
}

}  // namespace som
