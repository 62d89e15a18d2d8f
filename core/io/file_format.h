#pragma once

// The framing of every stored message: magic, format version, payload and checksum. See
// proto/som/v1/stored.proto.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/util/status.h"

namespace som {

struct FileKind {
  std::string_view magic;
  std::string_view display_name;  // Used in error messages.
  std::uint32_t max_format_version = 1;
};

// Returns the file header, with capacity reserved for `payload_bytes` and the checksum.
std::string WriteFileHeader(FileKind kind, std::uint32_t format_version, std::size_t payload_bytes);
void AppendChecksum(std::string& file);
// Returns the bytes between the header and the checksum. Fails with FAILED_PRECONDITION if the
// format version is too new, and with INVALID_ARGUMENT if `file` is corrupt or not of this `kind`.
absl::StatusOr<std::string_view> ExtractPayload(FileKind kind, std::string_view file);

template <typename Message>
std::string SerializeWithChecksum(FileKind kind, const Message& message,
                                  std::uint32_t format_version = 1) {
  std::string file = WriteFileHeader(kind, format_version, message.ByteSizeLong());
  message.AppendToString(&file);
  AppendChecksum(file);
  return file;
}

template <typename Message>
absl::StatusOr<Message> ParseWithChecksum(FileKind kind, std::string_view file) {
  SOM_ASSIGN_OR_RETURN(const std::string_view payload, ExtractPayload(kind, file));
  Message message;
  if (!message.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) {
    return InvalidArgumentErrorf("the {} is malformed or contains invalid UTF-8",
                                 kind.display_name);
  }
  return message;
}

}  // namespace som
