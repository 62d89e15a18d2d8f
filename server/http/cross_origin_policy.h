#pragma once

// CSRF protection. Any page open in a browser on the server's host can send requests to loopback.

#include "absl/status/status.h"
#include "server/http/request_reader.h"
#include "server/net/endpoint.h"
#include "server/rpc/method.h"

namespace som::server {

// Returns PERMISSION_DENIED for a cross-origin request, except for navigation to a route whose
// `role` needs no token.
absl::Status CheckRequestOrigin(const RequestReader& request, const Endpoint& endpoint, Role role);

// Returns INVALID_ARGUMENT for compressed bodies and for the content types that a cross-origin HTML
// form can send.
absl::Status CheckContentHeaders(const RequestReader& request);

}  // namespace som::server
