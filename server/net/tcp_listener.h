#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/net/endpoint.h"

namespace som::server {

// A listening TCP socket. gRPC's built-in listener stops accepting permanently once the process
// runs out of file descriptors. This one rejects connections before that, which also reserves
// descriptors for writing models.
class TcpListener {
 public:
  // Takes ownership of a connected, non-blocking `socket`.
  using AcceptCallback = std::function<void(int socket)>;

  static absl::StatusOr<std::unique_ptr<TcpListener>> Open(const Endpoint& endpoint);

  explicit TcpListener(int socket) : socket_(socket) {}
  TcpListener(const TcpListener&) = delete;
  TcpListener& operator=(const TcpListener&) = delete;
  ~TcpListener();

  std::string port() const;

  // Accepts connections on a dedicated thread until this object is destroyed.
  void Start(AcceptCallback on_accept);

 private:
  void RunAcceptLoop(const AcceptCallback& on_accept, const std::stop_token& stop) const;

  int socket_;
  std::jthread thread_;
};

}  // namespace som::server
