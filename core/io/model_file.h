#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/model/model.h"

namespace som {

// Serializes `model` in the format used for both storage and export. See proto/som/v1/stored.proto.
std::string EncodeModel(const Model& model);

// The exact inverse of EncodeModel. `file` may be untrusted. Fails with INVALID_ARGUMENT if it is
// corrupt or not a model file, and with FAILED_PRECONDITION if its format version is too new.
absl::StatusOr<Model> DecodeModel(std::string_view file);

// The estimated memory use of the model in a file.
struct ModelMemoryEstimate {
  // Decoding needs at least this multiple of the file size: the file, the parsed message and the
  // model.
  static constexpr std::size_t kMinDecodingCopyCount = 3;

  std::size_t decoding_bytes = 0;  // Peak while loading.
  std::size_t serving_bytes = 0;   // The loaded model and its search index.
};

// Scans the wire format of `file`, because many short strings or small varints expand far beyond
// their encoded size. If this fails, `file` must not be decoded.
absl::StatusOr<ModelMemoryEstimate> EstimateModelMemory(std::string_view file);

// Returns whether `file` starts with the magic number, which all format versions share.
bool HasModelFileMagic(std::string_view file);

}  // namespace som
