#pragma once

// Handlers for BMU lookup and anomaly scoring.

#include <google/protobuf/repeated_ptr_field.h>

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/features/row_batch.h"
#include "server/handlers/handler_context.h"
#include "server/rpc/call.h"
#include "som/v1/lookup.pb.h"

namespace som::server {

absl::Status FindBmu(const HandlerContext& context, const v1::FindBmuRequest& request,
                     v1::FindBmuResponse& response);
absl::Status FindBmuStream(const HandlerContext& context,
                           RequestStream<v1::FindBmuRequest>& requests,
                           ResponseStream<v1::FindBmuResponse>& responses);
absl::Status Score(const HandlerContext& context, const v1::ScoreRequest& request,
                   v1::ScoreResponse& response);
absl::Status ScoreStream(const HandlerContext& context, RequestStream<v1::ScoreRequest>& requests,
                         ResponseStream<v1::ScoreResponse>& responses);

// Like Score, but scores the already decoded and limit-checked `rows`, and ignores `request.rows`.
absl::Status ScoreDecodedRows(const HandlerContext& context, const v1::ScoreRequest& request,
                              const RowBatch& rows, v1::ScoreResponse& response);

// Iterates over a response's sparse `errors` list one row at a time.
class RowErrorCursor {
 public:
  explicit RowErrorCursor(const google::protobuf::RepeatedPtrField<v1::RowError>& errors)
      : errors_(errors) {}

  // Advances one row and returns its error message, or an empty string if it succeeded.
  std::string_view GetNextError() {
    const std::uint32_t row = row_index_++;
    if (error_index_ == errors_.size() || errors_[error_index_].row() != row) return "";
    return errors_[error_index_++].message();
  }

 private:
  const google::protobuf::RepeatedPtrField<v1::RowError>& errors_;
  int error_index_ = 0;
  std::uint32_t row_index_ = 0;
};

}  // namespace som::server
