#include "server/util/background_executor.h"

#include <gtest/gtest.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/partitioner.h>
#include <oneapi/tbb/task_arena.h>
#include <sched.h>

#include <barrier>
#include <new>
#include <vector>

#include "tests/server/test_util.h"

namespace som::server {
namespace {

// Returns the scheduling policy of `thread_count` distinct threads of the current arena. Blocks
// until that many run concurrently.
std::vector<int> GetArenaSchedulingPolicies(int thread_count) {
  std::vector<int> policies(thread_count);
  std::barrier barrier(thread_count);
  const auto record_policy = [&](int i) {
    policies[i] = sched_getscheduler(0);
    barrier.arrive_and_wait();
  };
  tbb::parallel_for(0, thread_count, record_policy, tbb::simple_partitioner());
  return policies;
}

TEST(BackgroundExecutorTest, UsesIdlePolicyOnlyForBackgroundThreads) {
  const int default_policy = sched_getscheduler(0);
  const auto task = [&] {
    EXPECT_EQ(tbb::this_task_arena::max_concurrency(), 3);
    EXPECT_EQ(GetArenaSchedulingPolicies(3), std::vector(3, SCHED_IDLE));
    return absl::OkStatus();
  };
  EXPECT_EQ(RunInBackground(3, task), kOkStatus);
  const int thread_count = tbb::this_task_arena::max_concurrency();
  EXPECT_EQ(GetArenaSchedulingPolicies(thread_count), std::vector(thread_count, default_policy));
}

TEST(BackgroundExecutorTest, BadAllocReturnsResourceExhausted) {
  const auto task = [] {
    tbb::parallel_for(0, 100, [](int) { throw std::bad_alloc(); });
    return absl::OkStatus();
  };
  EXPECT_TRUE(StatusIs(RunInBackground(2, task), StatusCode::kResourceExhausted, "out of memory"));
}

}  // namespace
}  // namespace som::server
