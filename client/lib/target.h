#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace som::client {

// The parsed form of Options::server.
struct Target {
  enum class Kind : std::uint8_t { kSingleServer, kDnsName, kAddressList };

  static absl::StatusOr<Target> Parse(std::string_view server);

  Kind kind = Kind::kSingleServer;
  std::string uri;  // In gRPC name syntax.
};

// Whether every address in `uri`, such as "localhost:50051" or "unix:/run/somd", is local.
bool IsLoopback(std::string_view uri);

}  // namespace som::client
