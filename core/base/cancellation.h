#pragma once

#include <stop_token>

#include "absl/status/status.h"

namespace som {

// Returns a `kCancelled` error if a stop was requested on `stop_token`.
inline absl::Status CheckNotCancelled(const std::stop_token& stop_token) {
  return stop_token.stop_requested() ? absl::CancelledError("the operation was cancelled")
                                     : absl::OkStatus();
}

}  // namespace som
