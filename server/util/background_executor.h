#pragma once

#include <functional>

#include "absl/status/status.h"

namespace som::server {

// Runs `task` and converts any exception to a status. std::bad_alloc maps to RESOURCE_EXHAUSTED.
absl::Status CatchExceptions(const std::function<absl::Status()>& task);

// Like CatchExceptions, but runs `task` in a oneTBB arena of `thread_count` SCHED_IDLE threads and
// blocks until it returns. Serving threads can starve those threads, so `task` must not take a lock
// that inference needs.
absl::Status RunInBackground(int thread_count, const std::function<absl::Status()>& task);

}  // namespace som::server
