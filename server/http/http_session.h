#pragma once

#include "server/handlers/server_call.h"
#include "server/http/idle_connection_tracker.h"
#include "server/net/endpoint.h"
#include "server/net/tls_context.h"

namespace som::server {

// State shared by all connections to one HTTP port.
struct HttpServerContext {
  ServerResources& resources;
  Endpoint endpoint;
  TlsContextCache tls_cache{endpoint};
  IdleConnectionTracker idle_connections{4096};
};

// Serves requests on the connected, non-blocking socket `fd` until the peer disconnects, a transfer
// fails or keep-alive ends. Does not close `fd`.
void ServeConnection(int fd, HttpServerContext& server_context);

}  // namespace som::server
