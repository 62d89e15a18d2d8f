#pragma once

#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>

#include <cstddef>
#include <optional>

namespace som {

// Called for each string or packed field with its parent message, unless the parent is inside a
// repeated field.
using FieldVisitor = void (*)(google::protobuf::Message& message, int field_number,
                              int field_bytes);

// Estimates how many bytes beyond `size_bytes` the serialized message in `input` will occupy once
// parsed into `message`. Returns nullopt if `input` is malformed. Modifies `message` only by adding
// empty submessages.
std::optional<std::size_t> EstimateParseOverhead(google::protobuf::io::ZeroCopyInputStream& input,
                                                 std::size_t size_bytes,
                                                 google::protobuf::Message& message,
                                                 FieldVisitor visitor = nullptr);

}  // namespace som
