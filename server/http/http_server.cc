#include "server/http/http_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <format>
#include <ranges>
#include <system_error>
#include <utility>

#include "core/util/status.h"
#include "server/util/background_executor.h"

namespace som::server {

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Endpoint& endpoint,
                                                              ServerResources& resources) {
  SOM_ASSIGN_OR_RETURN(auto listener, TcpListener::Open(endpoint));
  return std::make_unique<HttpServer>(endpoint, resources, std::move(listener));
}

HttpServer::HttpServer(const Endpoint& endpoint, ServerResources& resources,
                       std::unique_ptr<TcpListener> listener)
    : context_{.resources = resources, .endpoint = endpoint},
      listener_(std::move(listener)),
      url_(std::format("{}://{}:{}", endpoint.certificate_file.empty() ? "http" : "https",
                       endpoint.host(), listener_->port())) {
  listener_->Start([this](int socket) { OnAccept(socket); });
}

void HttpServer::OnAccept(int socket) {
  const std::scoped_lock lock(mutex_);
  try {
    threads_.emplace(socket, std::jthread([this, socket] { RunConnectionThread(socket); }));
  } catch (const std::system_error&) {  // The thread limit is reached.
    close(socket);
  }
}

void HttpServer::RunConnectionThread(int socket) {
  CatchExceptions([&] {
    ServeConnection(socket, context_);
    return absl::OkStatus();
  }).IgnoreError();

  std::jthread previous_thread;
  const std::scoped_lock lock(mutex_);
  previous_thread =
      std::exchange(last_finished_thread_, std::move(threads_.extract(socket).mapped()));
  close(socket);
  thread_finished_.notify_all();
}

void HttpServer::Stop(std::chrono::milliseconds grace_period) {
  listener_.reset();
  context_.idle_connections.Close();
  std::unique_lock lock(mutex_);
  const auto all_threads_finished = [this] { return threads_.empty(); };
  const auto shut_down_sockets = [this](int directions) {
    for (const int socket : threads_ | std::views::keys) shutdown(socket, directions);
  };
  thread_finished_.wait_for(lock, grace_period, all_threads_finished);
  // Handlers treat SHUT_RD as a client disconnect, but can still send an error response.
  shut_down_sockets(SHUT_RD);
  thread_finished_.wait_for(lock, std::chrono::milliseconds(250), all_threads_finished);
  shut_down_sockets(SHUT_RDWR);
  thread_finished_.wait(lock, all_threads_finished);
}

}  // namespace som::server
