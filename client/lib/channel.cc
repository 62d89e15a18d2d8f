#include "client/lib/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <mutex>
#include <string>
#include <utility>

#include "client/lib/credentials.h"
#include "client/lib/target.h"
#include "core/util/status.h"
#include "google/protobuf/wrappers.pb.h"

namespace som::client {
namespace {

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> MakeChannelCredentials(
    const Options& options, const Target& target) {
  if (!UsesTls(options)) {
    const bool has_token = !options.token.empty() || !options.token_file.empty();
    if (has_token && !IsLoopback(target.uri) && !options.allow_plaintext_token) {
      return InvalidArgumentErrorf(
          "the token would be sent to {} unencrypted; enable TLS or set allow_plaintext_token "
          "(--allow-plaintext-token)",
          options.server);
    }
    return grpc::InsecureChannelCredentials();
  }
  if (options.tls_cert_file.empty() != options.tls_key_file.empty()) {
    return InvalidArgumentErrorf(
        "mutual TLS requires both tls_cert_file (--tls-cert) and tls_key_file (--tls-key)");
  }
  if (target.kind == Target::Kind::kAddressList && options.tls_server_name.empty()) {
    return InvalidArgumentErrorf(
        "TLS with a server list requires tls_server_name (--tls-server-name), the name in the "
        "server certificates");
  }
  grpc::SslCredentialsOptions ssl_options;
  SOM_ASSIGN_OR_RETURN(ssl_options.pem_root_certs, ReadPemFile(options.tls_ca_file));
  SOM_ASSIGN_OR_RETURN(ssl_options.pem_cert_chain, ReadPemFile(options.tls_cert_file));
  SOM_ASSIGN_OR_RETURN(ssl_options.pem_private_key, ReadPemFile(options.tls_key_file));
  return grpc::SslCredentials(ssl_options);
}

// Enables round-robin balancing with health checks, so that draining servers receive no calls.
void EnableLoadBalancing(grpc::ChannelArguments& arguments) {
  arguments.SetServiceConfigJSON(R"({"loadBalancingConfig": [{"round_robin": {}}],
                                     "healthCheckConfig": {"serviceName": ""}})");
  // DNS is re-resolved when a connection closes, but by default at most every 30 s.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // Keepalive pings detect a host that fails without closing its connections.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 5'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

grpc::ChannelArguments MakeChannelArguments(const Options& options, const Target& target) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // Only the caller knows what is idempotent.
  // gRPC's default reconnect backoff grows to two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  if (target.kind != Target::Kind::kSingleServer) EnableLoadBalancing(arguments);
  // An HTTP proxy would receive the entire address list as one CONNECT target.
  if (IsLoopback(target.uri) || target.kind == Target::Kind::kAddressList) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  if (!options.tls_server_name.empty()) arguments.SetSslTargetNameOverride(options.tls_server_name);
  return arguments;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Channel>> Channel::Create(const Options& options) {
  SOM_ASSIGN_OR_RETURN(const Target target, Target::Parse(options.server));
  // No matching grpc_shutdown(): after a large upload it can block for 10 s on a poller.
  static std::once_flag grpc_init_flag;
  std::call_once(grpc_init_flag, grpc_init);
  SOM_ASSIGN_OR_RETURN(const auto credentials, MakeChannelCredentials(options, target));
  auto channel = std::make_shared<Channel>(
      options,
      grpc::CreateCustomChannel(target.uri, credentials, MakeChannelArguments(options, target)));
  SOM_RETURN_IF_ERROR(channel->token_provider_.GetToken().status());
  return channel;
}

Channel::Channel(const Options& options, std::shared_ptr<grpc::Channel> channel)
    : server_(options.server),
      max_retries_(options.retries),
      token_provider_(options),
      channel_(std::move(channel)),
      stub_(channel_) {}

bool Channel::WaitForConnected(Deadline deadline) {
  return channel_->WaitForConnected(ToSystemClock(deadline));
}

// This is the only call without a generated stub: generated code for grpc.health.v1 would conflict
// with a user's own copy of it. The wrapper types are wire-compatible with its messages.
absl::StatusOr<bool> Channel::CheckHealth(Deadline deadline) {
  using Request = google::protobuf::StringValue;
  using Response = google::protobuf::Int32Value;
  constexpr int kServing = 1;
  const std::string method = "/grpc.health.v1.Health/Check";
  grpc::TemplatedGenericStub<Request, Response> health_stub(channel_);
  const auto prepare = [&](auto* context, auto* queue) {
    return health_stub.PrepareUnaryCall(context, method, Request::default_instance(), queue);
  };
  SOM_ASSIGN_OR_RETURN(const Response response, RunUnaryCall<Response>(deadline, prepare));
  return response.value() == kServing;
}

absl::Status Channel::AddAuthorizationHeader(grpc::ClientContext& context) {
  SOM_ASSIGN_OR_RETURN(const std::string token, token_provider_.GetToken());
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  return absl::OkStatus();
}

}  // namespace som::client
