#include "client/cli/interrupt.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

namespace som::client {
namespace {

// Global state for the signal handler. Unlike std::binary_semaphore, sem_post is async-signal-safe.
sem_t interrupt_semaphore;
std::atomic<bool> was_interrupted = false;

extern "C" void HandleInterrupt(int /*signal*/) {
  static_cast<void>(std::signal(SIGINT, SIG_DFL));
  was_interrupted = true;
  sem_post(&interrupt_semaphore);
}

}  // namespace

ScopedInterruptHandler::ScopedInterruptHandler(std::function<void()> callback)
    : previous_handler_(std::signal(SIGINT, SIG_IGN)) {
  sem_init(&interrupt_semaphore, 0, 0);
  // A shell starts background jobs with SIGINT ignored; preserve that.
  if (previous_handler_ != SIG_IGN) static_cast<void>(std::signal(SIGINT, HandleInterrupt));
  callback_thread_ = std::jthread([callback = std::move(callback)] {
    TEMP_FAILURE_RETRY(sem_wait(&interrupt_semaphore));
    if (was_interrupted) callback();
  });
}

ScopedInterruptHandler::~ScopedInterruptHandler() {
  static_cast<void>(std::signal(SIGINT, previous_handler_));
  sem_post(&interrupt_semaphore);
}

bool WasInterrupted() { return was_interrupted; }

}  // namespace som::client
