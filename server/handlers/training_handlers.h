#pragma once

// Handlers that start, watch, cancel and list training jobs.

#include "absl/status/status.h"
#include "server/handlers/handler_context.h"
#include "server/rpc/call.h"
#include "som/v1/training.pb.h"

namespace som::server {

// Also handles TrainStream.
absl::Status Train(const HandlerContext& context, RequestStream<v1::TrainRequest>& requests,
                   ResponseStream<v1::JobEvent>& responses);
absl::Status WatchJob(const HandlerContext& context, const v1::WatchJobRequest& request,
                      ResponseStream<v1::JobEvent>& responses);
absl::Status CancelJob(const HandlerContext& context, const v1::CancelJobRequest& request,
                       v1::JobEvent& response);
absl::Status ListJobs(const HandlerContext& context, const v1::ListJobsRequest& request,
                      v1::ListJobsResponse& response);

}  // namespace som::server
