#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace som::server {

// Runs at most `max_concurrency` tasks at a time, so that uninterruptible tasks do not accumulate
// after their callers cancel. Thread-safe.
class ConcurrencyLimiter {
 public:
  explicit ConcurrencyLimiter(std::size_t max_concurrency)
      : available_slot_count_(max_concurrency) {}

  // Blocks until a slot is available, then runs `task`, which must not throw. Returns CANCELLED
  // without running `task` if `stop` is requested first.
  absl::Status Run(const std::stop_token& stop, absl::FunctionRef<absl::Status()> task);

 private:
  std::mutex mutex_;
  std::condition_variable_any slot_released_;
  std::size_t available_slot_count_;
};

}  // namespace som::server
