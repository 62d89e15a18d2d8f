#include "client/lib/backoff.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <thread>

namespace som::client {

namespace {

Timeout ComputeRetryDelay(int retry_count) {
  constexpr double kInitialDelayMs = 100;
  constexpr double kMaxDelayMs = 2000;
  // Jitter prevents all clients of a restarted server from reconnecting simultaneously.
  std::random_device random;
  const double jitter = std::uniform_real_distribution(0.8, 1.2)(random);
  return Timeout(
      std::lround(jitter * std::min(std::ldexp(kInitialDelayMs, retry_count), kMaxDelayMs)));
}

}  // namespace

bool Backoff::ShouldRetry(const absl::Status& status) {
  if (!absl::IsUnavailable(status) || retry_count_ >= channel_->max_retries()) return false;
  const Deadline retry_time = ComputeDeadline(ComputeRetryDelay(retry_count_++));
  if (retry_time >= deadline_) return false;
  channel_->WaitForConnected(retry_time);
  std::this_thread::sleep_until(retry_time);
  return true;
}

void Backoff::WaitForConnection() {
  for (; retry_count_ < channel_->max_retries(); ++retry_count_) {
    if (channel_->WaitForConnected(
            std::min(ComputeDeadline(ComputeRetryDelay(retry_count_)), deadline_))) {
      return;
    }
  }
}

}  // namespace som::client
