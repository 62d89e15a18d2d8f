#include "server/util/watchdog.h"

#include <chrono>
#include <condition_variable>
#include <utility>

namespace som::server {

Watchdog::Registration::Registration(Watchdog& watchdog, Callback callback) : watchdog_(watchdog) {
  const std::scoped_lock lock(watchdog_.mutex_);
  entry_ = watchdog_.callbacks_.insert(watchdog_.callbacks_.end(), std::move(callback));
}

Watchdog::Registration::~Registration() {
  const std::scoped_lock lock(watchdog_.mutex_);
  watchdog_.callbacks_.erase(entry_);
}

Watchdog::Watchdog() : thread_(std::bind_front(&Watchdog::RunCheckLoop, this)) {}

void Watchdog::RunCheckLoop(const std::stop_token& stop) {
  std::condition_variable_any stop_condition;
  std::unique_lock lock(mutex_);
  while (!stop_condition.wait_for(lock, stop, std::chrono::milliseconds(50),
                                  [&stop] { return stop.stop_requested(); })) {
    for (const Callback& callback : callbacks_) callback();
  }
}

}  // namespace som::server
