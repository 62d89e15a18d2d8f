#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace som::server {

// Listen address and authentication settings. An empty file path disables its feature.
struct Endpoint {
  std::string address = "127.0.0.1:50051";  // HOST:PORT.
  std::string certificate_file;
  std::string key_file;
  std::string client_ca_file;
  std::string token_file;
  bool allow_unauthenticated = false;

  std::string host() const { return address.substr(0, address.rfind(':')); }
  bool is_loopback() const;
};

// Returns INVALID_ARGUMENT for a malformed address, invalid TLS files, or a non-loopback address
// with neither authentication nor `allow_unauthenticated`. `flag_name` is the flag that set the
// address, for error messages.
absl::Status ValidateEndpoint(const Endpoint& endpoint, std::string_view flag_name = "--listen");

}  // namespace som::server
