#pragma once

#include <openssl/types.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace som::server {

// Blocking plaintext or TLS I/O on one connection. Operations return CANCELLED if the peer
// disconnects, and DEADLINE_EXCEEDED once the cumulative wait time reaches `timeout`.
class Socket {
 public:
  using Seconds = std::chrono::duration<double>;

  // `fd` must be connected and non-blocking. Does not take ownership.
  Socket(int fd, Seconds timeout) : fd_(fd), timeout_(timeout) {}

  absl::Status AcceptTls(SSL_CTX& context);
  // Reads at least one byte into `buffer` and returns the byte count.
  absl::StatusOr<std::size_t> Receive(std::span<char> buffer);
  absl::Status Send(std::string_view bytes);
  // Shuts down writing and discards incoming data for about 2 s at most. Closing with unread data
  // would reset the connection, and the peer could lose the error response.
  void ShutdownAndDrain();

  // Resets the cumulative wait time. The timeout is cumulative so that a slow peer cannot extend it
  // by sending one byte at a time.
  void ResetTimeout() { total_wait_time_ = {}; }

  // Thread-safe.
  bool IsPeerClosed() const;
  int fd() const { return fd_; }

 private:
  absl::Status WaitForEvents(int events);
  // Retries `transfer` until it returns a positive value. Without TLS, polls for `events` between
  // attempts.
  absl::StatusOr<std::size_t> RetryTransfer(int events, auto transfer);

  int fd_;
  Seconds timeout_;
  Seconds total_wait_time_{};
  std::shared_ptr<SSL> tls_;
};

}  // namespace som::server
