#include "client/lib/target.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "core/util/loopback.h"
#include "core/util/status.h"

namespace som::client {
namespace {

bool IsUnixSocket(std::string_view server) {
  return server.starts_with("unix:") || server.starts_with("unix-abstract:");
}

std::vector<std::string> SplitAddresses(std::string_view server) {
  for (const std::string_view scheme : {"dns:///", "ipv4:", "ipv6:"}) {
    if (server.starts_with(scheme)) server.remove_prefix(scheme.size());
  }
  auto addresses = server | std::views::split(',') | std::ranges::to<std::vector<std::string>>();
  for (std::string& address : addresses) absl::StripAsciiWhitespace(&address);
  return addresses;
}

std::string ExtractHost(const std::string& address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  return address.substr(0, address.rfind(':'));
}

bool IsIpAndPort(const std::string& address, bool is_ipv6) {
  const std::string host = ExtractHost(address);
  const std::string prefix = is_ipv6 ? "[" + host + "]:" : host + ":";
  in6_addr parsed_address{};
  int port = 0;
  return inet_pton(is_ipv6 ? AF_INET6 : AF_INET, host.c_str(), &parsed_address) == 1 &&
         address.starts_with(prefix) && absl::SimpleAtoi(address.substr(prefix.size()), &port) &&
         port > 0 && std::in_range<std::uint16_t>(port);
}

}  // namespace

absl::StatusOr<Target> Target::Parse(std::string_view server) {
  if (server.empty()) {
    return InvalidArgumentErrorf("the server address is empty; expected HOST:PORT");
  }
  if (IsUnixSocket(server) || !server.contains(',')) {
    return Target{.kind = server.starts_with("dns://") ? Kind::kDnsName : Kind::kSingleServer,
                  .uri = std::string(server)};
  }
  const std::vector<std::string> addresses = SplitAddresses(server);
  const bool is_ipv6 = addresses.front().starts_with('[');
  for (const std::string& address : addresses) {
    if (IsIpAndPort(address, is_ipv6)) continue;
    return InvalidArgumentErrorf(
        "{:?} in the server list is not an IPv{} address with a port; for DNS load balancing, use "
        "dns:///NAME:PORT",
        address, is_ipv6 ? 6 : 4);
  }
  return Target{.kind = Kind::kAddressList,
                .uri = (is_ipv6 ? "ipv6:" : "ipv4:") + absl::StrJoin(addresses, ",")};
}

bool IsLoopback(std::string_view uri) {
  return IsUnixSocket(uri) ||
         (!uri.empty() && std::ranges::all_of(SplitAddresses(uri), IsLoopbackHost, ExtractHost));
}

}  // namespace som::client
