#include "core/io/parsed_size_estimator.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <cstdint>

namespace som {
namespace {

using MessageType = google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::io::CodedInputStream;
using WireFormat = google::protobuf::internal::WireFormatLite;

// A std::string, allocator overhead, and an element of a repeated field whose capacity doubles.
constexpr std::size_t kBytesPerField = 80;
// An integer in such a repeated field; its packed encoding may be a single byte.
constexpr std::size_t kBytesPerPackedByte = 8;
// An element of a repeated message field, excluding its own fields.
constexpr std::size_t kBytesPerRepeatedMessage = 128;

bool IsRepeatedVarint(const FieldDescriptor& field) {
  const auto type = static_cast<WireFormat::FieldType>(field.type());
  return field.is_repeated() &&
         WireFormat::WireTypeForFieldType(type) == WireFormat::WIRETYPE_VARINT;
}

struct WireScanner {
  // No request or stored model type is recursive, so the recursion depth is bounded. `message` is
  // null inside a repeated field, whose elements the parser creates.
  bool ScanMessage(int size_bytes, const MessageType& descriptor, Message* message) {
    const CodedInputStream::Limit outer_limit = stream.PushLimit(size_bytes);
    for (std::uint32_t tag = stream.ReadTag(); tag != 0; tag = stream.ReadTag()) {
      const WireFormat::WireType type = WireFormat::GetTagWireType(tag);
      const bool is_valid =
          type == WireFormat::WIRETYPE_LENGTH_DELIMITED
              ? ScanLengthDelimited(WireFormat::GetTagFieldNumber(tag), descriptor, message)
              : type != WireFormat::WIRETYPE_START_GROUP && WireFormat::SkipField(&stream, tag);
      if (!is_valid) return false;
      overhead_bytes += kBytesPerField;
    }
    return stream.CheckEntireMessageConsumedAndPopLimit(outer_limit);
  }

  bool ScanLengthDelimited(int field_number, const MessageType& descriptor, Message* message) {
    int size_bytes = 0;
    if (!stream.ReadVarintSizeAsInt(&size_bytes) || size_bytes > stream.BytesUntilLimit()) {
      return false;
    }
    const FieldDescriptor* field = descriptor.FindFieldByNumber(field_number);
    if (field != nullptr && field->message_type() != nullptr) {
      const bool is_in_repeated_field = message == nullptr || field->is_repeated();
      if (is_in_repeated_field) overhead_bytes += kBytesPerRepeatedMessage;
      return ScanMessage(size_bytes, *field->message_type(),
                         is_in_repeated_field
                             ? nullptr
                             : message->GetReflection()->MutableMessage(message, field));
    }
    if (field != nullptr && IsRepeatedVarint(*field)) {
      overhead_bytes += size_bytes * kBytesPerPackedByte;
    }
    if (visitor != nullptr && message != nullptr) visitor(*message, field_number, size_bytes);
    return stream.Skip(size_bytes);
  }

  CodedInputStream stream;
  FieldVisitor visitor;
  std::size_t overhead_bytes = 0;
};

}  // namespace

std::optional<std::size_t> EstimateParseOverhead(google::protobuf::io::ZeroCopyInputStream& input,
                                                 std::size_t size_bytes, Message& message,
                                                 FieldVisitor visitor) {
  WireScanner scanner{.stream = CodedInputStream(&input), .visitor = visitor};
  if (!scanner.ScanMessage(static_cast<int>(size_bytes), *message.GetDescriptor(), &message)) {
    return std::nullopt;
  }
  return scanner.overhead_bytes;
}

}  // namespace som
