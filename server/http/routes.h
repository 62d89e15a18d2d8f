#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/http/codec.h"
#include "server/rpc/method.h"

namespace som::server {

// Maps an HTTP method and path to an entry of GetMethodTable(), whose role and limits apply.
struct Route {
  std::string_view http_method;
  std::string pattern;  // URL path with the placeholders NAME (model) and FILE (dashboard asset).
  const Method& method;
  // `make_codec` is set if `method` has an RPC handler, and `serve_page` otherwise.
  std::unique_ptr<Codec> (*make_codec)(const HttpExchange&) = nullptr;
  absl::Status (*serve_page)(const HttpExchange&) = nullptr;
};

std::span<const Route> GetRoutes();

// The result of FindRoute(); `route` is null if nothing matches. The model name in a path may be
// followed by /versions/NUMBER.
struct RouteMatch {
  const Route* route = nullptr;
  std::string_view model;
  std::string_view version;
};

RouteMatch FindRoute(std::string_view target);

}  // namespace som::server
