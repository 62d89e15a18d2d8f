#include "core/base/parallel.h"

#include <hwy/targets.h>
#include <sched.h>
#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <chrono>

namespace som {

void DisableAvx512() {
  hwy::DisableTargets(HWY_AVX2 - 1);  // Newer targets have lower bits.
}

std::string_view GetInstructionSetName() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

void MaybeYield() {
  // Unless a SCHED_IDLE thread yields, Linux may run it until the next timer tick while a request
  // thread is runnable.
  thread_local const bool is_background_thread = sched_getscheduler(0) == SCHED_IDLE;
  if (!is_background_thread) return;
  thread_local std::chrono::steady_clock::time_point next_yield_time;
  if (const auto now = std::chrono::steady_clock::now(); now >= next_yield_time) {
    sched_yield();
    next_yield_time = now + std::chrono::microseconds(50);
  }
}

void ParallelFor(std::size_t count, std::size_t cycles_per_item,
                 absl::FunctionRef<void(std::size_t, std::size_t)> body) {
  constexpr std::size_t kCyclesPerTask = 50'000;
  const std::size_t grain_size = 1 + kCyclesPerTask / (cycles_per_item + 1);
  if (count < 4 * grain_size && count * cycles_per_item < 4 * kCyclesPerTask) {
    body(0, count);
    return;
  }
  tbb::parallel_for(tbb::blocked_range<std::size_t>(0, count, grain_size), [&](const auto& range) {
    for (std::size_t begin = range.begin(); begin < range.end(); begin += 2 * grain_size) {
      body(begin, std::min(begin + 2 * grain_size, range.end()));
      MaybeYield();
    }
  });
}

}  // namespace som
