#pragma once

// Handlers for visualization, clustering and evaluation.

#include "absl/status/status.h"
#include "server/handlers/handler_context.h"
#include "server/rpc/call.h"
#include "som/v1/model.pb.h"
#include "som/v1/views.pb.h"

namespace som::server {

absl::Status GetView(const HandlerContext& context, const v1::GetViewRequest& request,
                     v1::GetViewResponse& response);
absl::Status Plot(const HandlerContext& context, const v1::PlotRequest& request,
                  ResponseStream<v1::FileChunk>& responses);
absl::Status GetReport(const HandlerContext& context, const v1::GetReportRequest& request,
                       ResponseStream<v1::FileChunk>& responses);
absl::Status GetClusters(const HandlerContext& context, const v1::GetClustersRequest& request,
                         v1::GetClustersResponse& response);
absl::Status Evaluate(const HandlerContext& context, RequestStream<v1::EvaluateRequest>& requests,
                      v1::EvaluateResponse& response);

}  // namespace som::server
