#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/support/async_stream.h>

#include <chrono>
#include <concepts>
#include <deque>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "google/protobuf/message_lite.h"

namespace som::client {

using Timeout = std::chrono::milliseconds;
using Deadline = std::chrono::steady_clock::time_point;

inline Deadline ComputeDeadline(Timeout timeout) {
  return std::chrono::steady_clock::now() + timeout;
}

// gRPC takes deadlines on the system clock.
inline std::chrono::system_clock::time_point ToSystemClock(Deadline deadline) {
  return std::chrono::system_clock::now() + (deadline - std::chrono::steady_clock::now());
}

// A generated stub reports a malformed response in the same way as an absent one, which would
// truncate a stream silently. Parsing overwrites a sentinel even if it fails, which distinguishes
// the two.
void SetSentinel(google::protobuf::MessageLite& response);
bool IsSentinel(const google::protobuf::MessageLite& response);
grpc::Status MakeMalformedResponseError();

// A proxy that loses its backend mid-response ends the stream without a status, and gRPC
// synthesizes one; this maps it to UNAVAILABLE. HAProxy also resets a rejected upload, whose status
// is then available only in the response headers.
grpc::Status RecoverStatusAfterProxyReset(const grpc::Status& status,
                                          const grpc::ClientContext& context);

// Adds the `server` address to transport errors, because gRPC's messages omit it.
absl::Status ToAbslStatus(const grpc::Status& status, std::string_view server);

// Lets the public headers own a StreamingCall without including gRPC.
class Call {
 public:
  virtual ~Call() = default;
};

// A blocking interface to an asynchronous `GrpcStream`. Not thread-safe. An operation that exceeds
// the timeout cancels the RPC. Destruction before Finish() also cancels it, so that the server
// never treats a partial upload as complete.
template <typename Request, typename Response, typename GrpcStream>
class StreamingCall final : public Call {
 public:
  // Starts the stream that `prepare(context, response, queue)` returns.
  StreamingCall(std::string server, Timeout timeout, std::unique_ptr<grpc::ClientContext> context,
                auto prepare)
      : server_(std::move(server)),
        timeout_(timeout),
        context_(std::move(context)),
        stream_(prepare(context_.get(), &read_buffer_, &queue_)) {
    stream_->StartCall(MarkPending(write_pending_));
    StartRead();  // StartCall may be sending a request, which the server can reject early.
    // NOLINTNEXTLINE(cppcoreguidelines-prefer-member-initializer): the call must start first.
    writable_ = WaitForOperation(write_pending_);
  }

  ~StreamingCall() override {
    if (finished_) return;
    Abort(grpc::Status::CANCELLED);
    Finish().IgnoreError();
  }

  // Returns false if the RPC has ended; Finish() returns the status. Buffers responses that arrive
  // during the write.
  bool Write(const Request& request) {
    if (!writable_ || end_of_stream_) return false;
    StartRead();
    stream_->Write(request, MarkPending(write_pending_));
    writable_ = WaitForOperation(write_pending_);
    return writable_;
  }

  void CloseWrites() {
    if (!std::exchange(writable_, false) || end_of_stream_) return;
    stream_->WritesDone(MarkPending(write_pending_));
    WaitForOperation(write_pending_);
  }

  // Whether Read() would return a response without blocking.
  bool HasResponse() const { return !responses_.empty(); }

  // Returns false at the end of the stream.
  bool Read(Response& response) {
    if (!HasResponse()) WaitForRead();
    if (!HasResponse()) return false;
    response = std::move(responses_.front());
    responses_.pop_front();
    return true;
  }

  // Blocks until the RPC ends and returns its status.
  absl::Status Finish() {
    if (!std::exchange(finished_, true)) {
      while (!end_of_stream_) WaitForRead();
      if constexpr (!kReadsStatusWithResponse) {
        stream_->Finish(&received_status_, MarkPending(write_pending_));
        WaitForOperation(write_pending_);
      }
      if (!status_) status_ = RecoverStatusAfterProxyReset(received_status_, *context_);
    }
    return ToAbslStatus(status_.value_or(received_status_), server_);
  }

 private:
  // A client-streaming RPC receives its only response and its status in one operation.
  static constexpr bool kReadsStatusWithResponse =
      std::same_as<GrpcStream, grpc::ClientAsyncWriter<Request>>;

  // The completion queue tag of an operation is the address of its pending flag.
  static void* MarkPending(bool& pending) {
    pending = true;
    return &pending;
  }

  // Processes completions until `pending` is cleared. Returns whether that operation succeeded.
  bool WaitForOperation(const bool& pending) {
    const auto deadline = ToSystemClock(ComputeDeadline(timeout_));
    bool ok = false;
    while (pending) {
      void* tag = nullptr;
      if (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::TIMEOUT) {
        Abort({grpc::StatusCode::DEADLINE_EXCEEDED, std::format("timed out after {}", timeout_)});
        static_cast<void>(queue_.Next(&tag, &ok));
      }
      *static_cast<bool*>(tag) = false;
      if (tag != &read_pending_) continue;
      CompleteRead(ok);
      // Keep reading during a write: flow control would otherwise block the server and deadlock.
      if (&pending != &read_pending_) StartRead();
    }
    return ok;
  }

  void StartRead() {
    if (read_pending_ || end_of_stream_) return;
    SetSentinel(read_buffer_);
    if constexpr (kReadsStatusWithResponse) {
      stream_->Finish(&received_status_, MarkPending(read_pending_));
    } else {
      stream_->Read(&read_buffer_, MarkPending(read_pending_));
    }
  }

  void CompleteRead(bool ok) {
    end_of_stream_ = !ok || kReadsStatusWithResponse;
    if (end_of_stream_ && IsSentinel(read_buffer_)) return;
    if (ok) {
      responses_.emplace_back().Swap(&read_buffer_);
    } else {
      Abort(MakeMalformedResponseError());
    }
  }

  void WaitForRead() {
    StartRead();
    WaitForOperation(read_pending_);
  }

  void Abort(const grpc::Status& cause) {
    if (!status_) status_ = cause;
    context_->TryCancel();
  }

  std::string server_;
  Timeout timeout_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::ClientContext> context_;
  Response read_buffer_;
  std::unique_ptr<GrpcStream> stream_;  // Allocated in the arena of `context_`.
  std::deque<Response> responses_;
  grpc::Status received_status_;
  std::optional<grpc::Status> status_;  // The first cause of an abort, or else the final status.
  bool write_pending_ = false;
  bool read_pending_ = false;
  bool writable_ = false;
  bool end_of_stream_ = false;  // No more responses will arrive.
  bool finished_ = false;
};

template <typename Request, typename Response>
using ServerStreamingCall = StreamingCall<Request, Response, grpc::ClientAsyncReader<Response>>;
template <typename Request, typename Response>
using ClientStreamingCall = StreamingCall<Request, Response, grpc::ClientAsyncWriter<Request>>;
template <typename Request, typename Response>
using BidiStreamingCall =
    StreamingCall<Request, Response, grpc::ClientAsyncReaderWriter<Request, Response>>;

}  // namespace som::client
