#include "server/http/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/util/status.h"
#include "server/rpc/call.h"

namespace som::server {

absl::Status Socket::WaitForEvents(int events) {
  if (total_wait_time_ >= timeout_) return MakeIdleTimeoutError(timeout_);
  const Seconds poll_timeout =
      std::min<Seconds>(timeout_ - total_wait_time_, std::chrono::hours(1));
  pollfd poll_fd{.fd = fd_, .events = static_cast<std::int16_t>(events)};
  const auto start = std::chrono::steady_clock::now();
  poll(&poll_fd, 1, std::chrono::ceil<std::chrono::milliseconds>(poll_timeout).count());
  total_wait_time_ += std::chrono::steady_clock::now() - start;
  return absl::OkStatus();
}

absl::StatusOr<std::size_t> Socket::RetryTransfer(int events, auto transfer) {
  while (true) {
    if (tls_) ERR_clear_error();
    const auto result = transfer();
    if (result > 0) return result;
    if (tls_) {
      const int ssl_error = SSL_get_error(tls_.get(), result);
      if (ssl_error != SSL_ERROR_WANT_READ && ssl_error != SSL_ERROR_WANT_WRITE) {
        return MakeCallCancelledError();
      }
      events = ssl_error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (result == 0 || errno != EAGAIN) {
      return MakeCallCancelledError();
    }
    SOM_RETURN_IF_ERROR(WaitForEvents(events));
  }
}

absl::Status Socket::AcceptTls(SSL_CTX& context) {
  tls_.reset(SSL_new(&context), SSL_free);
  if (!tls_ || SSL_set_fd(tls_.get(), fd_) != 1) return MakeCallCancelledError();
  return RetryTransfer(POLLIN, [&] { return SSL_accept(tls_.get()); }).status();
}

absl::StatusOr<std::size_t> Socket::Receive(std::span<char> buffer) {
  return RetryTransfer(POLLIN, [&] {
    return tls_ ? SSL_read(tls_.get(), buffer.data(), buffer.size())
                : recv(fd_, buffer.data(), buffer.size(), 0);
  });
}

absl::Status Socket::Send(std::string_view bytes) {
  const auto send_partial = [&] {
    return tls_ ? SSL_write(tls_.get(), bytes.data(), bytes.size())
                : send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  };
  while (!bytes.empty()) {
    SOM_ASSIGN_OR_RETURN(const std::size_t sent_bytes, RetryTransfer(POLLOUT, send_partial));
    bytes.remove_prefix(sent_bytes);
  }
  return absl::OkStatus();
}

void Socket::ShutdownAndDrain() {
  if (tls_) SSL_shutdown(tls_.get());
  tls_.reset();
  shutdown(fd_, SHUT_WR);
  timeout_ = std::chrono::seconds(2);
  ResetTimeout();
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  std::array<char, 16 << 10> discard_buffer{};
  while (std::chrono::steady_clock::now() < deadline && Receive(discard_buffer).ok()) {
  }
}

bool Socket::IsPeerClosed() const {
  pollfd poll_fd{.fd = fd_, .events = POLLRDHUP};
  return poll(&poll_fd, 1, 0) > 0;
}

}  // namespace som::server
