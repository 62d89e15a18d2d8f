#pragma once

// The gRPC health and reflection services. The library's built-in implementations would bypass
// authorization and admission control.

#include "absl/status/status.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "server/handlers/handler_context.h"
#include "server/rpc/call.h"

namespace som::server {

namespace health = grpc::health::v1;
namespace reflection = grpc::reflection::v1;

absl::Status CheckHealth(const HandlerContext& context, const health::HealthCheckRequest& request,
                         health::HealthCheckResponse& response);
absl::Status WatchHealth(const HandlerContext& context, const health::HealthCheckRequest& request,
                         ResponseStream<health::HealthCheckResponse>& responses);
absl::Status ServerReflectionInfo(const HandlerContext& context,
                                  RequestStream<reflection::ServerReflectionRequest>& requests,
                                  ResponseStream<reflection::ServerReflectionResponse>& responses);

}  // namespace som::server
