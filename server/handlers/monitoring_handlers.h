#pragma once

// Handlers for drift detection, incremental learning and recalibration.

#include "absl/status/status.h"
#include "server/handlers/handler_context.h"
#include "server/rpc/call.h"
#include "som/v1/model.pb.h"
#include "som/v1/monitoring.pb.h"

namespace som::server {

absl::Status GetDrift(const HandlerContext& context, const v1::GetDriftRequest& request,
                      v1::GetDriftResponse& response);
absl::Status Learn(const HandlerContext& context, RequestStream<v1::LearnRequest>& requests,
                   ResponseStream<v1::LearnResponse>& responses);
absl::Status Recalibrate(const HandlerContext& context,
                         RequestStream<v1::RecalibrateRequest>& requests, v1::ModelInfo& response);

}  // namespace som::server
