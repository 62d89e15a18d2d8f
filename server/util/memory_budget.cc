#include "server/util/memory_budget.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <utility>

namespace som::server {
namespace {

double ToMebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// Rounds `required_bytes` up and `available_bytes` down, so they never print as equal.
absl::Status MakeBudgetExceededError(std::string_view purpose, std::size_t required_bytes,
                                     std::size_t available_bytes, std::size_t limit_bytes) {
  return absl::ResourceExhaustedError(
      std::format("{} needs {:.1f} MiB, but only {:.1f} of the server's {:.1f} MiB are available; "
                  "retry after other operations finish, delete models or raise --max-memory",
                  purpose, std::ceil(10 * ToMebibytes(required_bytes)) / 10,
                  std::floor(10 * ToMebibytes(available_bytes)) / 10, ToMebibytes(limit_bytes)));
}

}  // namespace

MemoryReservation::MemoryReservation(MemoryReservation&& other) noexcept
    : budget_(other.budget_), priority_(other.priority_), bytes_(std::exchange(other.bytes_, 0)) {}

MemoryReservation& MemoryReservation::operator=(MemoryReservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(priority_, other.priority_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MemoryReservation::~MemoryReservation() { budget_->used_bytes_ -= bytes_; }

absl::Status MemoryReservation::Resize(std::size_t bytes, std::string_view purpose) {
  const bool may_fail = bytes > bytes_ && priority_ != ReservationPriority::kOvercommit;
  const std::size_t effective_limit =
      budget_->limit_bytes_ -
      (priority_ == ReservationPriority::kNormal ? budget_->headroom_bytes_ : 0);
  std::size_t used_bytes = budget_->used_bytes();
  do {
    const std::size_t available_bytes =
        effective_limit - std::min(effective_limit, used_bytes - bytes_);
    if (may_fail && bytes > available_bytes) {
      return MakeBudgetExceededError(purpose, bytes, available_bytes, budget_->limit_bytes_);
    }
  } while (!budget_->used_bytes_.compare_exchange_weak(used_bytes, used_bytes - bytes_ + bytes));
  bytes_ = bytes;
  return absl::OkStatus();
}

absl::Status MemoryReservation::GrowTo(std::size_t bytes, std::string_view purpose) {
  return Resize(std::max(bytes, bytes_), purpose);
}

}  // namespace som::server
