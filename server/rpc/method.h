#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "server/util/memory_budget.h"

namespace som::server {

class Call;
struct Backend;  // Opaque to this layer.

// Access levels in increasing order. Each role has the permissions of all lower roles.
enum class Role : std::uint8_t { kAnonymous, kRead, kWrite };

// An entry of the method table.
struct Method {
  std::string_view service;
  std::string_view name;
  Role required_role;
  bool is_streaming;  // Client or server streaming.
  // Inference methods use kServing, which has its own concurrency limits and memory headroom.
  ReservationPriority priority;
  absl::Status (*handler)(Backend&, Call&);  // Null for HTTP-only endpoints.
};

}  // namespace som::server
