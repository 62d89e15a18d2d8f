#include "server/net/endpoint.h"

#include <cstdint>
#include <string_view>

#include "core/util/loopback.h"
#include "core/util/status.h"
#include "core/util/text.h"
#include "server/net/tls_context.h"

namespace som::server {
namespace {

absl::Status ValidateAddress(const Endpoint& endpoint, std::string_view flag_name) {
  const std::string host = endpoint.host();
  const std::string_view port_suffix = std::string_view(endpoint.address).substr(host.size());
  const bool has_port = !port_suffix.empty() && ParseInteger<std::uint16_t>(port_suffix.substr(1));
  if (has_port && !host.empty() && (host.starts_with('[') || !host.contains(':'))) {
    return absl::OkStatus();
  }
  return InvalidArgumentErrorf(
      R"({} must be HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051, got "{}")", flag_name,
      endpoint.address);
}

absl::Status ValidateTlsFiles(const Endpoint& endpoint) {
  if (!endpoint.certificate_file.empty() && !endpoint.key_file.empty()) {
    // With invalid files, gRPC would start and then fail every handshake.
    return LoadTlsContext(endpoint).status();
  }
  if ((endpoint.certificate_file + endpoint.key_file + endpoint.client_ca_file).empty()) {
    return absl::OkStatus();
  }
  return InvalidArgumentErrorf("TLS requires both --tls-cert and --tls-key");
}

}  // namespace

bool Endpoint::is_loopback() const { return IsLoopbackHost(host()); }

absl::Status ValidateEndpoint(const Endpoint& endpoint, std::string_view flag_name) {
  SOM_RETURN_IF_ERROR(ValidateAddress(endpoint, flag_name));
  SOM_RETURN_IF_ERROR(ValidateTlsFiles(endpoint));
  const bool has_authentication = !endpoint.token_file.empty() || !endpoint.client_ca_file.empty();
  if (endpoint.is_loopback() || has_authentication || endpoint.allow_unauthenticated) {
    return absl::OkStatus();
  }
  return InvalidArgumentErrorf(
      "non-loopback address {} would allow unauthenticated read and write access to models; "
      "set --token-file, --tls-client-ca or --allow-unauthenticated",
      endpoint.address);
}

}  // namespace som::server
