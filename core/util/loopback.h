#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>

#include <string>

#include "absl/strings/match.h"

namespace som {

// Returns whether `host`, which has no port, is a loopback address or "localhost".
inline bool IsLoopbackHost(const std::string& host) {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) {
    return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return absl::EqualsIgnoreCase(host, "localhost") || host == "::1" || host == "[::1]";
}

}  // namespace som
