#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/net/endpoint.h"

namespace som::server {

struct ServerResources;

// Serves GetMethodTable() over gRPC, with one thread per active call.
class GrpcServer {
 public:
  // `endpoint` must have passed ValidateEndpoint(). `resources` must outlive the server.
  static absl::StatusOr<GrpcServer> Start(const Endpoint& endpoint, ServerResources& resources);

  GrpcServer(GrpcServer&&) noexcept;
  GrpcServer& operator=(GrpcServer&&) noexcept;
  ~GrpcServer();

  // HOST:PORT, with the bound port if port 0 was requested.
  const std::string& address() const;

  // Rejects new calls, cancels those still active after `grace_period`, and waits for their
  // handlers to return.
  void Stop(std::chrono::milliseconds grace_period);

 private:
  struct State;
  explicit GrpcServer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace som::server
