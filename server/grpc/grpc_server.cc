// The only server file that depends on gRPC. Every method is registered as a bidirectional byte
// stream, which has the same wire format. This lets admission control run before a message is read,
// memory be reserved before it is parsed, and --idle-timeout apply to all client I/O.

#include "server/grpc/grpc_server.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/compression.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/method_handler.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <format>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "core/io/rows_size_estimator.h"
#include "core/util/status.h"
#include "server/handlers/handler_context.h"
#include "server/handlers/method_table.h"
#include "server/handlers/server_call.h"
#include "server/net/tcp_listener.h"
#include "server/util/logging.h"
#include "server/util/memory_budget.h"
#include "server/util/sanitize_text.h"
#include "server/util/watchdog.h"

namespace som::server {
namespace {

using Acceptor = grpc::experimental::ExternalConnectionAcceptor;
using Clock = std::chrono::steady_clock;
using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
using google::protobuf::Message;

std::string_view GetAuthorizationHeader(const grpc::ServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return {};
  return {header->second.data(), header->second.size()};
}

grpc::Status ToGrpcStatus(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.code()),
          SanitizeText({status.message().data(), status.message().size()})};
}

absl::Status MakeMalformedRequestError(const Message& message) {
  return InvalidArgumentErrorf("the request is not a valid {}; all string fields must be UTF-8",
                               message.GetTypeName());
}

class GrpcCall final : public ServerCall {
 public:
  GrpcCall(const Method& method, ServerResources& resources, grpc::ServerContext& context)
      : ServerCall(method, resources),
        context_(context),
        watchdog_registration_(resources.watchdog, [this] { CheckCancellationAndTimeout(); }) {}

  grpc::Status Run(Stream& stream) {
    stream_ = &stream;
    const absl::Status status = RunIfAdmitted(GetAuthorizationHeader(context_), [this] {
      return method().handler(server_resources().backend, *this);
    });
    wait_start_time_ = Clock::now();  // The timeout also covers sending the final status.
    grpc::Status result = ToGrpcStatus(status);
    if (!result.ok() && method().is_streaming) {
      // HAProxy resets a rejected upload and the gRPC client then drops the trailers, so the status
      // is duplicated in the headers.
      context_.AddInitialMetadata("somd-status", std::to_string(result.error_code()));
      context_.AddInitialMetadata("somd-message-bin", result.error_message());
    }
    return result;
  }

  absl::StatusOr<bool> Read(Message& message) override {
    request_memory() = MemoryReservation(server_resources().backend.memory, method().priority);
    grpc::ByteBuffer buffer;
    if (!RunClientTransfer([&] { return stream_->Read(&buffer); })) {
      // Report an interrupted upload as an error, not as the end of the stream.
      if (stop_token().stop_requested() || context_.IsCancelled()) return MakeCallCancelledError();
      return false;
    }
    if (method().is_streaming) {
      SOM_RETURN_IF_ERROR(server_resources().admission_controller.Authorize(
          method(), GetAuthorizationHeader(context_)));
    }
    SOM_RETURN_IF_ERROR(ParseRequest(buffer, message));
    return true;
  }

  absl::Status Write(const Message& message) override { return SendResponse(message, {}); }

  absl::Status WriteLast(const Message& message) override {
    return SendResponse(message, grpc::WriteOptions().set_last_message());
  }

 private:
  static constexpr Clock::time_point kNotWaiting = Clock::time_point::max();

  absl::Status ParseRequest(grpc::ByteBuffer& buffer, Message& message) {
    const std::size_t size = buffer.Length();
    SOM_RETURN_IF_ERROR(CheckMessageSize(size));
    if (size > kMaxUnreservedBytes) {
      grpc::ProtoBufferReader reader(&buffer);
      const std::optional<std::size_t> parsed_size = EstimateParsedSize(reader, size, message);
      if (!parsed_size) return MakeMalformedRequestError(message);
      SOM_RETURN_IF_ERROR(request_memory().Resize(size + *parsed_size, "the request"));
    }
    grpc::ProtoBufferReader reader(&buffer);
    return message.MergeFromBoundedZeroCopyStream(&reader, static_cast<int>(size))
               ? absl::OkStatus()
               : MakeMalformedRequestError(message);
  }

  absl::Status SendResponse(const Message& message, grpc::WriteOptions options) {
    grpc::ByteBuffer buffer;
    bool owns_buffer = false;
    if (!std::in_range<int>(message.ByteSizeLong()) ||
        !grpc::SerializationTraits<Message>::Serialize(message, &buffer, &owns_buffer).ok()) {
      return absl::ResourceExhaustedError(
          "the response exceeds 2 GiB; send fewer rows per request");
    }
    return RunClientTransfer([&] { return stream_->Write(buffer, options); })
               ? absl::OkStatus()
               : MakeCallCancelledError();
  }

  bool RunClientTransfer(auto transfer) {
    wait_start_time_ = Clock::now();
    const bool succeeded = transfer();
    wait_start_time_ = kNotWaiting;
    return succeeded;
  }

  // Runs on the watchdog thread.
  void CheckCancellationAndTimeout() {
    const Clock::time_point wait_start_time = wait_start_time_;
    const auto timeout = server_resources().backend.limits.idle_timeout;
    if (wait_start_time == kNotWaiting) {
      if (context_.IsCancelled()) RequestStop();
    } else if (Clock::now() - wait_start_time > timeout) {
      RequestStop();
      const std::string error_message(MakeIdleTimeoutError(timeout).message());
      grpc_call_cancel_with_status(context_.c_call(), GRPC_STATUS_DEADLINE_EXCEEDED,
                                   error_message.c_str(), nullptr);
    }
  }

  grpc::ServerContext& context_;
  Stream* stream_ = nullptr;
  std::atomic<Clock::time_point> wait_start_time_ = Clock::now();
  Watchdog::Registration watchdog_registration_;
};

class GrpcMethodHandler final : public grpc::internal::MethodHandler {
 public:
  GrpcMethodHandler(const Method& method, ServerResources& resources)
      : method_(method), resources_(resources) {}

  void RunHandler(const HandlerParameter& parameter) override {
    GrpcCall call(method_, resources_,
                  *static_cast<grpc::ServerContext*>(parameter.server_context));
    grpc::internal::TemplatedBidiStreamingHandler<Stream, false>([&call](grpc::ServerContext*,
                                                                         Stream* stream) {
      return call.Run(*stream);
    }).RunHandler(parameter);
  }

 private:
  const Method& method_;
  ServerResources& resources_;
};

class Service final : public grpc::Service {
 public:
  explicit Service(ServerResources& resources) {
    for (const Method& method : GetMethodTable()) {
      if (method.handler == nullptr) continue;
      paths_.push_back(std::format("/{}/{}", method.service, method.name));
      AddMethod(new grpc::internal::RpcServiceMethod(paths_.back().c_str(),
                                                     grpc::internal::RpcMethod::BIDI_STREAMING,
                                                     new GrpcMethodHandler(method, resources)));
    }
  }

 private:
  std::deque<std::string> paths_;
};

std::shared_ptr<grpc::ServerCredentials> MakeServerCredentials(const Endpoint& endpoint) {
  if (endpoint.certificate_file.empty()) return grpc::InsecureServerCredentials();
  namespace tls = grpc::experimental;
  constexpr unsigned kReloadIntervalSeconds = 1;
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      endpoint.key_file, endpoint.certificate_file, endpoint.client_ca_file,
      kReloadIntervalSeconds));
  options.watch_identity_key_cert_pairs();
  if (!endpoint.client_ca_file.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

void ConfigureLibraries() {
  grpc_init();  // Never shut down: grpc_shutdown() can block for 10 s on a poller.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  google::protobuf::SetLogHandler(nullptr);  // Parse errors are returned to the client.
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Log(entry->severity == GPR_LOG_SEVERITY_ERROR ? LogLevel::kWarning : LogLevel::kDebug,
        std::format("gRPC: {}", entry->message));
  });
}

void ConfigureTransport(const Backend& backend, grpc::ServerBuilder& builder) {
  // gRPC checks the size of a message only after buffering it, so GrpcCall does the check instead
  // and names the flag in the error. The resource quota bounds the buffering.
  builder.SetMaxReceiveMessageSize(-1);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      std::max(backend.memory.limit_bytes() / 4, 4 * backend.limits.max_message_bytes)));
  // gRPC does not limit the decompressed size of a message.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);

  // Threads beyond MAX_POLLERS exit after each call, and creating one costs more than a Score call.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 256);

  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

}  // namespace

struct GrpcServer::State {
  explicit State(ServerResources& server_resources) : resources(server_resources) {}

  ServerResources& resources;
  Service service{resources};
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<Acceptor> acceptor;
  std::unique_ptr<TcpListener> listener;
  std::string address;
};

absl::StatusOr<GrpcServer> GrpcServer::Start(const Endpoint& endpoint, ServerResources& resources) {
  ConfigureLibraries();
  auto state = std::make_unique<State>(resources);
  SOM_ASSIGN_OR_RETURN(state->listener, TcpListener::Open(endpoint));
  state->address = std::format("{}:{}", endpoint.host(), state->listener->port());

  grpc::ServerBuilder builder;
  ConfigureTransport(resources.backend, builder);
  builder.RegisterService(&state->service);
  state->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      MakeServerCredentials(endpoint));
  state->server = builder.BuildAndStart();
  if (state->server == nullptr) return absl::InternalError("failed to start the gRPC server");
  state->listener->Start([&acceptor = *state->acceptor](int socket) {
    Acceptor::NewConnectionParameters connection{.fd = socket};
    acceptor.HandleNewConnection(&connection);
  });
  return GrpcServer(std::move(state));
}

GrpcServer::GrpcServer(std::unique_ptr<State> state) : state_(std::move(state)) {}
GrpcServer::GrpcServer(GrpcServer&&) noexcept = default;
GrpcServer& GrpcServer::operator=(GrpcServer&&) noexcept = default;
GrpcServer::~GrpcServer() = default;

const std::string& GrpcServer::address() const { return state_->address; }

void GrpcServer::Stop(std::chrono::milliseconds grace_period) {
  state_->listener.reset();
  // Shutdown() would also wait for idle clients to acknowledge GOAWAY, so close their connections
  // once no call is active.
  const Watchdog::Registration idle_shutdown(state_->resources.watchdog, [this, idle_check_count =
                                                                                    0]() mutable {
    idle_check_count = state_->resources.admission_controller.is_idle() ? idle_check_count + 1 : 0;
    if (idle_check_count == 5) grpc_server_cancel_all_calls(state_->server->c_server());
  });
  state_->server->Shutdown(std::chrono::system_clock::now() + grace_period);
}

}  // namespace som::server
