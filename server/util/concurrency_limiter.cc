#include "server/util/concurrency_limiter.h"

#include "core/base/cancellation.h"
#include "core/util/status.h"

namespace som::server {

absl::Status ConcurrencyLimiter::Run(const std::stop_token& stop,
                                     absl::FunctionRef<absl::Status()> task) {
  std::unique_lock lock(mutex_);
  slot_released_.wait(lock, stop, [this] { return available_slot_count_ > 0; });
  SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
  --available_slot_count_;
  lock.unlock();
  absl::Status status = task();
  lock.lock();
  ++available_slot_count_;
  slot_released_.notify_all();  // notify_one could wake a cancelled waiter.
  return status;
}

}  // namespace som::server
