#include "server/http/cross_origin_policy.h"

#include <format>
#include <string>

#include "absl/strings/ascii.h"
#include "core/util/loopback.h"
#include "core/util/status.h"

namespace som::server {
namespace {

// Prevents DNS rebinding: a site that resolves its own name to 127.0.0.1 is same-origin to the
// browser. It has no token, so with --token-file any Host that a proxy forwards is allowed.
absl::Status CheckHostHeader(std::string_view host, const Endpoint& endpoint) {
  if (!endpoint.is_loopback() || !endpoint.token_file.empty() || host.empty()) {
    return absl::OkStatus();
  }
  const std::string hostname(host.ends_with(']') ? host : host.substr(0, host.rfind(':')));
  if (IsLoopbackHost(hostname)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      std::format("without --token-file, the Host header must be localhost or a loopback address, "
                  "got {:?}",
                  host));
}

bool IsSameOrigin(const RequestReader& request) {
  const std::string_view fetch_site = request.header("Sec-Fetch-Site");
  if (!fetch_site.empty()) return fetch_site == "same-origin" || fetch_site == "none";
  const std::string_view origin = request.header("Origin");
  return origin.empty() || origin.ends_with(std::format("://{}", request.header("Host")));
}

}  // namespace

absl::Status CheckRequestOrigin(const RequestReader& request, const Endpoint& endpoint, Role role) {
  SOM_RETURN_IF_ERROR(CheckHostHeader(request.header("Host"), endpoint));
  const bool is_public_navigation =
      role == Role::kAnonymous && request.header("Sec-Fetch-Dest") == "document";
  if (is_public_navigation || IsSameOrigin(request)) return absl::OkStatus();
  return absl::PermissionDeniedError("cross-origin requests are not allowed");
}

absl::Status CheckContentHeaders(const RequestReader& request) {
  const std::string content_type =
      absl::AsciiStrToLower(std::string(request.header("Content-Type")));
  // Open Inference Protocol clients omit Content-Type.
  if (request.http_method() == "POST" && !content_type.empty() &&
      !content_type.starts_with("application/json") &&
      !content_type.starts_with("application/octet-stream")) {
    return InvalidArgumentErrorf(
        "Content-Type must be application/json, got {:?}; with curl, use --json", content_type);
  }
  const std::string_view content_encoding = request.header("Content-Encoding");
  if (content_encoding.empty() || content_encoding == "identity") return absl::OkStatus();
  return InvalidArgumentErrorf(
      "Content-Encoding must be identity, got {:?}; compressed requests are rejected because their "
      "decompressed size is unbounded",
      content_encoding);
}

}  // namespace som::server
