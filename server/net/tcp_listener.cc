#include "server/net/tcp_listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "core/util/status.h"
#include "server/util/logging.h"

namespace som::server {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<AddressList> ResolveAddress(const Endpoint& endpoint) {
  std::string host = endpoint.host();
  const std::string port = endpoint.address.substr(host.size() + 1);
  const bool is_ipv6 = host.starts_with('[');
  if (is_ipv6) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_family = is_ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* addresses = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &addresses); error != 0) {
    return InvalidArgumentErrorf("cannot listen on {}: {}", endpoint.address, gai_strerror(error));
  }
  return AddressList(addresses, freeaddrinfo);
}

bool EnableSocketOption(int socket, int level, int option) {
  constexpr int kEnabled = 1;
  return setsockopt(socket, level, option, &kEnabled, sizeof kEnabled) == 0;
}

// Raises the soft limit to the hard limit. The default of 1,024 only matters to select().
void RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The kernel allocates the lowest free descriptor, so a high `socket` means that few remain.
bool IsBelowDescriptorLimit(int socket) {
  constexpr int kReservedDescriptorCount = 32;
  return socket + kReservedDescriptorCount < sysconf(_SC_OPEN_MAX);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TcpListener>> TcpListener::Open(const Endpoint& endpoint) {
  RaiseOpenFileLimit();
  SOM_ASSIGN_OR_RETURN(const AddressList address, ResolveAddress(endpoint));
  const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  auto listener = std::make_unique<TcpListener>(fd);
  // Accepted sockets inherit TCP_NODELAY.
  if (fd < 0 || !EnableSocketOption(fd, SOL_SOCKET, SO_REUSEADDR) ||
      !EnableSocketOption(fd, IPPROTO_TCP, TCP_NODELAY) ||
      bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
    return FailedPreconditionErrorf("cannot listen on {}: {}", endpoint.address,
                                    std::strerror(errno));
  }
  return listener;
}

TcpListener::~TcpListener() {
  thread_.request_stop();
  shutdown(socket_, SHUT_RDWR);  // Unblocks accept4().
  thread_ = {};
  close(socket_);
}

std::string TcpListener::port() const {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  getsockname(socket_, address, &size);
  std::array<char, NI_MAXSERV> digits{};
  getnameinfo(address, size, nullptr, 0, digits.data(), digits.size(), NI_NUMERICSERV);
  return digits.data();
}

void TcpListener::Start(AcceptCallback on_accept) {
  thread_ = std::jthread([this, on_accept = std::move(on_accept)](const std::stop_token& stop) {
    RunAcceptLoop(on_accept, stop);
  });
}

void TcpListener::RunAcceptLoop(const AcceptCallback& on_accept,
                                const std::stop_token& stop) const {
  bool is_at_limit = false;
  while (!stop.stop_requested()) {
    const int connection_fd = accept4(socket_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection_fd < 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } else if (IsBelowDescriptorLimit(connection_fd)) {
      is_at_limit = false;
      on_accept(connection_fd);
    } else {
      close(connection_fd);
      if (!std::exchange(is_at_limit, true)) {
        Log(LogLevel::kWarning, "rejecting connections; raise the open file limit (RLIMIT_NOFILE)");
      }
    }
  }
}

}  // namespace som::server
