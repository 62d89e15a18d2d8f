#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <thread>

namespace som::server {

// Runs registered callbacks every 50 ms on a dedicated thread, on behalf of threads that are busy
// or blocked. Thread-safe.
class Watchdog {
 public:
  using Callback = std::function<void()>;

  // Registers `callback` for the lifetime of this object. `callback` must not block.
  class Registration {
   public:
    Registration(Watchdog& watchdog, Callback callback);
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration();

   private:
    Watchdog& watchdog_;
    std::list<Callback>::iterator entry_;
  };

  Watchdog();

 private:
  void RunCheckLoop(const std::stop_token& stop);

  std::mutex mutex_;
  std::list<Callback> callbacks_;
  std::jthread thread_;
};

}  // namespace som::server
