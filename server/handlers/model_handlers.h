#pragma once

// Handlers that list, read, promote, export, import and delete models and their versions.

#include "absl/status/status.h"
#include "server/handlers/handler_context.h"
#include "server/rpc/call.h"
#include "som/v1/model.pb.h"

namespace som::server {

absl::Status ListModels(const HandlerContext& context, const v1::ListModelsRequest& request,
                        v1::ListModelsResponse& response);
absl::Status GetModel(const HandlerContext& context, const v1::GetModelRequest& request,
                      v1::ModelInfo& response);
absl::Status GetCells(const HandlerContext& context, const v1::GetCellsRequest& request,
                      ResponseStream<v1::GetCellsResponse>& responses);
absl::Status DeleteModel(const HandlerContext& context, const v1::DeleteModelRequest& request,
                         v1::DeleteModelResponse& response);
absl::Status ListVersions(const HandlerContext& context, const v1::ListVersionsRequest& request,
                          v1::ListVersionsResponse& response);
absl::Status Promote(const HandlerContext& context, const v1::PromoteRequest& request,
                     v1::ModelInfo& response);
absl::Status RollBack(const HandlerContext& context, const v1::RollBackRequest& request,
                      v1::ModelInfo& response);
absl::Status ExportModel(const HandlerContext& context, const v1::ExportModelRequest& request,
                         ResponseStream<v1::FileChunk>& responses);
absl::Status ImportModel(const HandlerContext& context,
                         RequestStream<v1::ImportModelRequest>& requests, v1::ModelInfo& response);

}  // namespace som::server
