#pragma once

#include <cstddef>
#include <stop_token>

#include "server/handlers/backend.h"
#include "server/util/memory_budget.h"

namespace som::server {

// Requests and responses up to this size need no reservation, so that small calls succeed even when
// the memory budget is exhausted. The concurrency limits bound their total memory.
inline constexpr std::size_t kMaxUnreservedBytes = std::size_t{16} << 10U;

// Per-call state passed to a handler.
struct HandlerContext {
  Backend& backend;
  std::stop_token stop_token;  // See Call::stop_token.
  MemoryReservation& memory;   // Covers working memory and the response, until it is sent.
};

}  // namespace som::server
