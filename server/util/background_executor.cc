#include "server/util/background_executor.h"

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <sched.h>

#include <exception>
#include <format>
#include <new>
#include <thread>
#include <vector>

namespace som::server {
namespace {

// SCHED_IDLE threads are preempted immediately. A thread with only a high nice value may finish its
// time slice, delaying a request by milliseconds.
void SetIdleSchedulingPolicy() {
  const sched_param parameters = {};
  sched_setscheduler(0, SCHED_IDLE, &parameters);
}

// oneTBB's workers are shared by all arenas, and a thread cannot restore a priority that it has
// lowered. The arena therefore reserves every slot for dedicated threads, which exit with `task`.
void RunOnDedicatedThreads(int thread_count, const std::function<void()>& task) {
  tbb::task_arena arena(thread_count, /*reserved_for_masters=*/thread_count);
  tbb::task_group group;
  std::vector<std::jthread> workers;
  const auto spawn_worker = [&](auto body) {
    workers.emplace_back([&arena, body] {
      SetIdleSchedulingPolicy();
      arena.execute(body);
    });
  };
  // Threads in group.wait() execute the arena's tasks until `pending_task` is destroyed.
  const tbb::task_handle pending_task = arena.execute([&] { return group.defer([] {}); });
  for (int i = 1; i < thread_count; ++i) spawn_worker([&] { group.wait(); });
  spawn_worker([&] { task(); });
  workers.back().join();
}

}  // namespace

absl::Status CatchExceptions(const std::function<absl::Status()>& task) {
  try {
    return task();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(
        "the server ran out of memory; allocate more, or lower --max-memory to the available "
        "amount");
  } catch (const std::exception& error) {
    return absl::InternalError(std::format("unexpected exception: {}", error.what()));
  }
}

absl::Status RunInBackground(int thread_count, const std::function<absl::Status()>& task) {
  return CatchExceptions([&] {
    absl::Status status;
    RunOnDedicatedThreads(thread_count, [&] { status = CatchExceptions(task); });
    return status;
  });
}

}  // namespace som::server
