#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/status/status.h"

namespace som::server {

// Determines how much of a MemoryBudget a reservation may use.
enum class ReservationPriority : std::uint8_t {
  kNormal,      // Up to the limit minus the headroom.
  kServing,     // Up to the limit.
  kOvercommit,  // Unlimited: for results of admitted work, which would otherwise be lost.
};

// Accounts for the total memory of models, jobs and uploads. Each reserves before it allocates, so
// a server near its limit rejects requests instead of being OOM-killed. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::size_t limit_bytes = std::numeric_limits<std::size_t>::max(),
                        std::size_t headroom_bytes = 0)
      : limit_bytes_(limit_bytes), headroom_bytes_(headroom_bytes) {}

  std::size_t limit_bytes() const { return limit_bytes_; }
  std::size_t headroom_bytes() const { return headroom_bytes_; }
  std::size_t used_bytes() const { return used_bytes_.load(); }

 private:
  friend class MemoryReservation;

  std::size_t limit_bytes_;
  std::size_t headroom_bytes_;  // Part of the limit that kNormal reservations cannot use.
  std::atomic<std::size_t> used_bytes_ = 0;
};

// Reserves bytes from a MemoryBudget and releases them on destruction. Initially empty. `budget`
// must outlive the reservation.
class MemoryReservation {
 public:
  explicit MemoryReservation(MemoryBudget& budget,
                             ReservationPriority priority = ReservationPriority::kNormal)
      : budget_(&budget), priority_(priority) {}
  MemoryReservation(MemoryReservation&& other) noexcept;
  MemoryReservation& operator=(MemoryReservation&& other) noexcept;
  ~MemoryReservation();

  // Sets the reserved size to `bytes`, or returns RESOURCE_EXHAUSTED and leaves it unchanged.
  // `purpose` is the subject of the error message, such as "the upload". Shrinking never fails.
  absl::Status Resize(std::size_t bytes, std::string_view purpose);
  // Like Resize, but never shrinks.
  absl::Status GrowTo(std::size_t bytes, std::string_view purpose);

  std::size_t bytes() const { return bytes_; }
  void set_priority(ReservationPriority priority) { priority_ = priority; }

 private:
  MemoryBudget* budget_;
  ReservationPriority priority_;
  std::size_t bytes_ = 0;
};

}  // namespace som::server
