#pragma once

#include <cstddef>
#include <deque>
#include <future>
#include <utility>

#include "absl/status/status.h"

namespace som::client {

// Runs up to kMaxInFlight calls concurrently and delivers their results serially, in order. Not
// thread-safe. Delivery stops at the first error. The destructor waits for in-flight calls.
class Pipeline {
 public:
  // Runs `work`, which returns StatusOr<T>, on a new thread, then passes the T to `deliver`, which
  // returns Status, on that thread. Blocks while the pipeline is full.
  template <typename Work, typename Deliver>
  absl::Status Push(Work work, Deliver deliver) {
    if (absl::Status status = WaitUntilSizeAtMost(kMaxInFlight - 1); !status.ok()) return status;
    StatusFuture previous = in_flight_.empty() ? StatusFuture() : in_flight_.back();
    auto run_task = [work = std::move(work),
                     deliver = std::move(deliver)](StatusFuture&& previous_task) mutable {
      // Move it out, so that finished tasks do not form a chain of references.
      const StatusFuture predecessor = std::move(previous_task);
      auto result = work();
      if (predecessor.valid() && !predecessor.get().ok()) return predecessor.get();
      return result.ok() ? deliver(*std::move(result)) : result.status();
    };
    in_flight_.push_back(
        std::async(std::launch::async, std::move(run_task), std::move(previous)).share());
    return absl::OkStatus();
  }

  // Blocks until all results are delivered. Returns the first error.
  absl::Status Drain() { return WaitUntilSizeAtMost(0); }

 private:
  using StatusFuture = std::shared_future<absl::Status>;
  static constexpr std::size_t kMaxInFlight = 4;

  absl::Status WaitUntilSizeAtMost(std::size_t max_size) {
    for (; in_flight_.size() > max_size; in_flight_.pop_front()) {
      if (!in_flight_.front().get().ok()) return in_flight_.front().get();
    }
    return absl::OkStatus();
  }

  std::deque<StatusFuture> in_flight_;
};

}  // namespace som::client
