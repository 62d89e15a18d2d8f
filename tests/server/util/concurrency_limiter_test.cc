#include "server/util/concurrency_limiter.h"

#include <gtest/gtest.h>

#include <latch>
#include <stop_token>
#include <thread>

#include "absl/status/status.h"

namespace som::server {
namespace {

TEST(ConcurrencyLimiterTest, SkipsCancelledWaiter) {
  ConcurrencyLimiter limiter(1);
  int run_count = 0;
  const auto increment_run_count = [&] {
    ++run_count;
    return absl::OkStatus();
  };
  std::latch waiters_started(2);
  std::jthread active_waiter;
  const auto hold_slot = [&] {
    active_waiter = std::jthread([&] {
      waiters_started.count_down();
      EXPECT_TRUE(limiter.Run({}, increment_run_count).ok());
    });
    std::jthread cancelled_waiter([&](const std::stop_token& stop_token) {
      waiters_started.count_down();
      EXPECT_TRUE(absl::IsCancelled(limiter.Run(stop_token, increment_run_count)));
    });
    waiters_started.wait();
    cancelled_waiter = {};
    EXPECT_EQ(run_count, 0);
    return absl::OkStatus();
  };
  EXPECT_TRUE(limiter.Run({}, hold_slot).ok());
  active_waiter.join();
  EXPECT_EQ(run_count, 1);
}

}  // namespace
}  // namespace som::server
