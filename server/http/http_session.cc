#include "server/http/http_session.h"

#include <format>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/util/status.h"
#include "server/handlers/handler_util.h"
#include "server/http/cross_origin_policy.h"
#include "server/http/request_reader.h"
#include "server/http/response_writer.h"
#include "server/http/routes.h"
#include "server/http/socket.h"

namespace som::server {
namespace {

using google::protobuf::Message;

// The state of one request and its response.
struct HttpTransaction {
  HttpServerContext& server_context;
  Socket& socket;
  RequestReader& request;
  ResponseWriter response_writer{socket, request};
  std::optional<IdleConnectionTracker::Registration> idle_registration{
      std::in_place, server_context.idle_connections, socket.fd()};
};

class HttpCall final : public ServerCall {
 public:
  HttpCall(HttpTransaction& transaction, const RouteMatch& match)
      : ServerCall(match.route->method, transaction.server_context.resources),
        transaction_(transaction),
        route_(*match.route),
        exchange_{.method = method(),
                  .context = {.backend = server_resources().backend,
                              .stop_token = stop_token(),
                              .memory = request_memory()},
                  .request = transaction.request,
                  .model = match.model,
                  .version = match.version,
                  .response_writer = transaction.response_writer},
        watchdog_registration_(server_resources().watchdog, [this] {
          if (transaction_.socket.IsPeerClosed()) RequestStop();
        }) {}

  absl::Status Run() {
    return RunIfAdmitted(transaction_.request.header("Authorization"), [this] {
      transaction_.idle_registration.reset();
      SOM_RETURN_IF_ERROR(SetHttpStatusOnError(HttpStatus::kUnsupportedMediaType,
                                               CheckContentHeaders(transaction_.request)));
      if (route_.serve_page != nullptr) return route_.serve_page(exchange_);
      codec_ = route_.make_codec(exchange_);
      return method().handler(server_resources().backend, *this);
    });
  }

  absl::StatusOr<bool> Read(Message& message) override {
    if (std::exchange(request_consumed_, true)) return false;
    SOM_ASSIGN_OR_RETURN(std::string body, ReadBody());
    SOM_RETURN_IF_ERROR(codec_->Decode(std::move(body), message));
    // The body is freed, so resize the reservation to the message. Small requests have none.
    if (request_memory().bytes() > 0) {
      SOM_RETURN_IF_ERROR(ReserveMemory(exchange_.context, message.SpaceUsedLong(), "the request"));
    }
    return true;
  }

  absl::Status Write(const Message& message) override {
    SOM_RETURN_IF_ERROR(WriteLast(message));
    return transaction_.response_writer.Flush();
  }

  absl::Status WriteLast(const Message& message) override {
    transaction_.socket.ResetTimeout();
    return codec_->Encode(message);
  }

 private:
  absl::Status SetHttpStatusOnError(HttpStatus http_status, absl::Status status) const {
    if (!status.ok()) transaction_.response_writer.set_status(http_status);
    return status;
  }

  // Reserves memory incrementally, so that a stalled upload holds only what it has sent.
  absl::StatusOr<std::string> ReadBody() {
    const std::optional<std::size_t> content_length = transaction_.request.body_size();
    const auto check_size = [this](std::size_t size) {
      return SetHttpStatusOnError(HttpStatus::kContentTooLarge, CheckMessageSize(size));
    };
    SOM_RETURN_IF_ERROR(check_size(content_length.value_or(0)));
    return transaction_.request.ReadBody([&](std::size_t size) {
      SOM_RETURN_IF_ERROR(check_size(size));
      return ReserveMemory(exchange_.context, content_length ? size : 2 * size, "the request");
    });
  }

  HttpTransaction& transaction_;
  const Route& route_;
  HttpExchange exchange_;
  std::unique_ptr<Codec> codec_;
  bool request_consumed_ = false;
  Watchdog::Registration watchdog_registration_;
};

absl::StatusOr<RouteMatch> RouteRequest(HttpTransaction& transaction) {
  const RequestReader& request = transaction.request;
  const RouteMatch match = FindRoute(request.target());
  const Route* const route = match.route;
  if (route == nullptr) {
    return absl::NotFoundError(
        std::format("no route matches {}; GET /v1/models lists the models", request.target()));
  }
  SOM_RETURN_IF_ERROR(CheckRequestOrigin(request, transaction.server_context.endpoint,
                                         route->method.required_role));
  if (route->http_method != (request.http_method() == "HEAD" ? "GET" : request.http_method())) {
    transaction.response_writer.set_status(HttpStatus::kMethodNotAllowed);
    transaction.response_writer.AddHeader(
        "Allow", route->http_method == "GET" ? "GET, HEAD" : route->http_method);
    return InvalidArgumentErrorf("{} requires method {}, got {}", route->pattern,
                                 route->http_method, request.http_method());
  }
  // Reject query parameters: silently ignoring an option would give a wrong result.
  if (route->pattern.starts_with("/v1/") && request.target().contains('?')) {
    return InvalidArgumentErrorf(
        "{} does not accept a query string; put the version in the path and options in the body",
        route->pattern);
  }
  return match;
}

absl::Status FinishResponse(HttpTransaction& transaction, const absl::Status& status) {
  const bool is_draining = transaction.server_context.resources.backend.is_draining;
  // Closing the connection makes the client reconnect to another replica.
  if (is_draining) transaction.response_writer.DisableKeepAlive();
  if (!status.ok()) {
    const bool cancelled_by_shutdown = is_draining && absl::IsCancelled(status);
    transaction.response_writer.WriteError(
        cancelled_by_shutdown ? absl::UnavailableError("the server is shutting down") : status);
  }
  return transaction.response_writer.Finish();
}

absl::Status HandleRequest(HttpTransaction& transaction) {
  const absl::Status header_status = transaction.request.ReadHeaders();
  if (!header_status.ok()) {
    transaction.response_writer.DisableKeepAlive();
    return absl::IsInvalidArgument(header_status) ? FinishResponse(transaction, header_status)
                                                  : header_status;
  }
  const absl::StatusOr<RouteMatch> match = RouteRequest(transaction);
  if (!match.ok()) return FinishResponse(transaction, match.status());
  HttpCall call(transaction, *match);
  return FinishResponse(transaction, call.Run());
}

absl::Status PerformTlsHandshake(Socket& socket, HttpServerContext& server_context) {
  if (server_context.endpoint.certificate_file.empty()) return absl::OkStatus();
  const IdleConnectionTracker::Registration idle_registration(server_context.idle_connections,
                                                              socket.fd());
  const TlsContext tls_context = server_context.tls_cache.GetContext();
  return tls_context ? socket.AcceptTls(*tls_context) : MakeCallCancelledError();
}

}  // namespace

void ServeConnection(int fd, HttpServerContext& server_context) {
  Socket socket(fd, server_context.resources.backend.limits.idle_timeout);
  if (!PerformTlsHandshake(socket, server_context).ok()) return;
  RequestReader request(socket);
  for (bool keep_alive = true; keep_alive;) {
    HttpTransaction transaction{
        .server_context = server_context, .socket = socket, .request = request};
    if (!HandleRequest(transaction).ok()) return;
    keep_alive = transaction.response_writer.keep_alive();
  }
  const IdleConnectionTracker::Registration idle_registration(server_context.idle_connections, fd);
  socket.ShutdownAndDrain();
}

}  // namespace som::server
