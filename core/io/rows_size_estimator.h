#pragma once

#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>

#include <cstddef>
#include <optional>

namespace som {

// Scans a large serialized message before it is parsed. Returns the estimated bytes that parsing
// will allocate, which far exceeds `size_bytes` if there are many small fields, or nullopt if
// `input` is malformed. Also reserves capacity in `message` for the values of any `Rows`, so that
// merging `input` into it copies them only once.
std::optional<std::size_t> EstimateParsedSize(google::protobuf::io::ZeroCopyInputStream& input,
                                              std::size_t size_bytes,
                                              google::protobuf::Message& message);

}  // namespace som
