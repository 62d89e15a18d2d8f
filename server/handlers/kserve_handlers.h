#pragma once

// The Open Inference Protocol (KServe V2).

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "inference/inference.pb.h"
#include "server/handlers/handler_context.h"

namespace som::server {

absl::Status ServerLive(const HandlerContext& context, const inference::ServerLiveRequest& request,
                        inference::ServerLiveResponse& response);
absl::Status ServerReady(const HandlerContext& context,
                         const inference::ServerReadyRequest& request,
                         inference::ServerReadyResponse& response);
absl::Status ModelReady(const HandlerContext& context, const inference::ModelReadyRequest& request,
                        inference::ModelReadyResponse& response);
absl::Status ServerMetadata(const HandlerContext& context,
                            const inference::ServerMetadataRequest& request,
                            inference::ServerMetadataResponse& response);
absl::Status ModelMetadata(const HandlerContext& context,
                           const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& response);
absl::Status ModelInfer(const HandlerContext& context, const inference::ModelInferRequest& request,
                        inference::ModelInferResponse& response);

// Parses a version number. Empty `text` yields 0, which selects the served version.
absl::StatusOr<std::uint64_t> ParseVersion(std::string_view text);

}  // namespace som::server
