#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/lib/call.h"
#include "client/lib/credentials.h"
#include "core/util/status.h"
#include "som/client/options.h"
#include "som/v1/service.grpc.pb.h"

namespace som::client {

using Stub = v1::SomService::Stub;

// An RPC method is identified by its PrepareAsync function, such as &Stub::PrepareAsyncScore, whose
// type determines the kind of call and both message types.
template <typename Request, typename Response>
using UnaryMethod = std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (Stub::*)(
    grpc::ClientContext*, const Request&, grpc::CompletionQueue*);
template <typename Request, typename Response>
using ServerStreamingMethod = std::unique_ptr<grpc::ClientAsyncReader<Response>> (Stub::*)(
    grpc::ClientContext*, const Request&, grpc::CompletionQueue*);
template <typename Request, typename Response>
using ClientStreamingMethod = std::unique_ptr<grpc::ClientAsyncWriter<Request>> (Stub::*)(
    grpc::ClientContext*, Response*, grpc::CompletionQueue*);
template <typename Request, typename Response>
using BidiStreamingMethod = std::unique_ptr<grpc::ClientAsyncReaderWriter<Request, Response>> (
    Stub::*)(grpc::ClientContext*, grpc::CompletionQueue*);

// A connection to a server, with its credentials. Never retries. Thread-safe.
class Channel {
 public:
  static absl::StatusOr<std::shared_ptr<Channel>> Create(const Options& options);
  Channel(const Options& options, std::shared_ptr<grpc::Channel> channel);

  const std::string& server() const { return server_; }
  int max_retries() const { return max_retries_; }

  // Tries to connect until `deadline`. Returns whether the channel is connected.
  bool WaitForConnected(Deadline deadline);

  // Runs the standard gRPC health check. Returns whether the server is serving.
  absl::StatusOr<bool> CheckHealth(Deadline deadline);

  template <typename Request, typename Response>
  absl::StatusOr<Response> CallUnary(UnaryMethod<Request, Response> method, const Request& request,
                                     Deadline deadline) {
    return RunUnaryCall<Response>(deadline, [&](auto* context, auto* queue) {
      return (stub_.*method)(context, request, queue);
    });
  }

  // These apply `timeout` to each operation on the stream.
  template <typename Request, typename Response>
  auto StartStream(ServerStreamingMethod<Request, Response> method, const Request& request,
                   Timeout timeout) {
    return StartCall<ServerStreamingCall<Request, Response>>(
        timeout, [&](auto* context, Response* /*response*/, auto* queue) {
          return (stub_.*method)(context, request, queue);
        });
  }
  template <typename Request, typename Response>
  auto StartStream(ClientStreamingMethod<Request, Response> method, Timeout timeout) {
    return StartCall<ClientStreamingCall<Request, Response>>(
        timeout, [&](auto* context, Response* response, auto* queue) {
          return (stub_.*method)(context, response, queue);
        });
  }
  template <typename Request, typename Response>
  auto StartStream(BidiStreamingMethod<Request, Response> method, Timeout timeout) {
    return StartCall<BidiStreamingCall<Request, Response>>(
        timeout, [&](auto* context, Response* /*response*/, auto* queue) {
          return (stub_.*method)(context, queue);
        });
  }

 private:
  absl::Status AddAuthorizationHeader(grpc::ClientContext& context);

  template <typename Response>
  absl::StatusOr<Response> RunUnaryCall(Deadline deadline, auto prepare) {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    context.set_deadline(ToSystemClock(deadline));
    SOM_RETURN_IF_ERROR(AddAuthorizationHeader(context));
    const auto call = prepare(&context, &queue);
    Response response;
    SetSentinel(response);
    grpc::Status status;
    void* tag = nullptr;
    bool ok = false;
    call->StartCall();
    call->Finish(&response, &status, &response);
    static_cast<void>(queue.Next(&tag, &ok));
    if (!status.ok()) return ToAbslStatus(RecoverStatusAfterProxyReset(status, context), server_);
    if (!ok || IsSentinel(response)) return ToAbslStatus(MakeMalformedResponseError(), server_);
    return response;
  }

  template <typename CallType>
  absl::StatusOr<std::unique_ptr<CallType>> StartCall(Timeout timeout, auto prepare) {
    auto context = std::make_unique<grpc::ClientContext>();
    SOM_RETURN_IF_ERROR(AddAuthorizationHeader(*context));
    return std::make_unique<CallType>(server_, timeout, std::move(context), prepare);
  }

  std::string server_;
  int max_retries_;
  TokenProvider token_provider_;
  std::shared_ptr<grpc::Channel> channel_;
  Stub stub_;
};

}  // namespace som::client
