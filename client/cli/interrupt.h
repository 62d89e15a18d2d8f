#pragma once

#include <functional>
#include <thread>

namespace som::client {

// While an instance exists, the first SIGINT runs `callback` on another thread, and the second
// terminates the process. At most one instance may exist at a time.
class ScopedInterruptHandler {
 public:
  explicit ScopedInterruptHandler(std::function<void()> callback);
  ScopedInterruptHandler(const ScopedInterruptHandler&) = delete;
  ScopedInterruptHandler& operator=(const ScopedInterruptHandler&) = delete;
  ~ScopedInterruptHandler();

 private:
  void (*previous_handler_)(int);
  std::jthread callback_thread_;
};

// Whether a ScopedInterruptHandler has caught SIGINT.
bool WasInterrupted();

}  // namespace som::client
