#pragma once

#include <google/protobuf/message.h>

#include <chrono>
#include <format>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "core/util/status.h"

namespace som::server {

// Transport-independent interface to an active call. Unusable after any error.
class Call {
 public:
  virtual ~Call() = default;

  // Reads the next request into `message`, which must be empty. Returns false at end of stream.
  virtual absl::StatusOr<bool> Read(google::protobuf::Message& message) = 0;
  virtual absl::Status Write(const google::protobuf::Message& message) = 0;
  // Like Write, but `message` may be buffered and sent together with the final status.
  virtual absl::Status WriteLast(const google::protobuf::Message& message) = 0;
  // Stop is requested shortly after the deadline expires or the client disconnects.
  virtual std::stop_token stop_token() const = 0;
};

// Typed reader of a call's requests. Holds at most one request, and frees it before blocking on the
// next.
template <typename Request>
class RequestStream {
 public:
  explicit RequestStream(Call& call) : call_(call) {}

  // Reads the first request; fails if the stream is empty. ForEach also visits this request, and
  // invalidates the returned pointer.
  absl::StatusOr<const Request*> ReadFirst() {
    SOM_RETURN_IF_ERROR(ReadNext());
    if (!current_) return InvalidArgumentErrorf("the call ended without a request");
    return &*current_;
  }

  // Calls `visit` for each request until end of stream or the first error.
  absl::Status ForEach(auto visit) {
    if (!current_) SOM_RETURN_IF_ERROR(ReadNext());
    while (current_) {
      SOM_RETURN_IF_ERROR(visit(*current_));
      SOM_RETURN_IF_ERROR(ReadNext());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ReadNext() {
    SOM_ASSIGN_OR_RETURN(const bool has_request, call_.Read(current_.emplace()));
    if (!has_request) current_.reset();
    return absl::OkStatus();
  }

  Call& call_;
  std::optional<Request> current_;
};

// Typed writer of a call's responses.
template <typename Response>
class ResponseStream {
 public:
  explicit ResponseStream(Call& call) : call_(call) {}

  absl::Status Write(const Response& response) { return call_.Write(response); }

 private:
  Call& call_;
};

inline absl::Status MakeCallCancelledError() {
  return absl::CancelledError("the call was cancelled");
}

inline absl::Status MakeIdleTimeoutError(std::chrono::duration<double> timeout) {
  return absl::DeadlineExceededError(
      std::format("timed out after {} s waiting for the client (--idle-timeout)", timeout.count()));
}

}  // namespace som::server
