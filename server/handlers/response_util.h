#pragma once

// Response construction shared by several handlers.

#include <google/protobuf/repeated_ptr_field.h>

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "core/inference/feature_contributions.h"
#include "server/registry/model_version.h"
#include "server/rpc/call.h"
#include "som/v1/lookup.pb.h"
#include "som/v1/model.pb.h"

namespace som::server {

// Approximate message size in a streamed response, and the maximum size of `FileChunk.data`.
inline constexpr std::size_t kChunkBytes = std::size_t{1} << 20U;

// Returns a title such as "iris, version 3".
std::string FormatModelTitle(const ModelHandle& handle);

v1::ModelInfo ToModelInfo(const ModelHandle& handle);

// Sanitizes `messages` because they may contain user input, and a protobuf string field must be
// valid UTF-8.
void AppendSanitizedMessages(std::span<const std::string> messages,
                             google::protobuf::RepeatedPtrField<std::string>* field);

void AppendDifferences(const Model& model, std::span<const FeatureContribution> differences,
                       google::protobuf::RepeatedPtrField<v1::Difference>* field);

absl::Status WriteFileChunks(std::string_view contents, ResponseStream<v1::FileChunk>& chunks,
                             std::span<const std::string> warnings = {});

}  // namespace som::server
