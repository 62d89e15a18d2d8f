#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/handlers/server_call.h"
#include "server/http/http_session.h"
#include "server/net/endpoint.h"
#include "server/net/tcp_listener.h"

namespace som::server {

// Serves GetRoutes() over HTTP/1.1, with one thread per connection.
class HttpServer {
 public:
  // `endpoint` must have passed ValidateEndpoint(). `resources` must outlive the server.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Endpoint& endpoint,
                                                           ServerResources& resources);

  HttpServer(const Endpoint& endpoint, ServerResources& resources,
             std::unique_ptr<TcpListener> listener);
  ~HttpServer() { Stop({}); }

  // For example, http://127.0.0.1:8080. Has the bound port if port 0 was requested.
  const std::string& url() const { return url_; }

  // Rejects new calls, cancels those still active after `grace_period`, and waits for their
  // handlers to return.
  void Stop(std::chrono::milliseconds grace_period);

 private:
  void OnAccept(int socket);
  void RunConnectionThread(int socket);

  HttpServerContext context_;
  std::unique_ptr<TcpListener> listener_;
  std::string url_;
  std::mutex mutex_;
  std::condition_variable thread_finished_;
  std::map<int, std::jthread> threads_;  // Keyed by socket descriptor.
  std::jthread last_finished_thread_;    // Joined by the next thread to finish.
};

}  // namespace som::server
