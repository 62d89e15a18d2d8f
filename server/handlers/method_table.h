#pragma once

#include <span>

#include "server/rpc/method.h"

namespace som::server {

// Returns every method of the server. All requests are dispatched through this table, so each has a
// required role.
std::span<const Method> GetMethodTable();

}  // namespace som::server
