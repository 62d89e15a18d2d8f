#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace som {

// A non-negative distance and a cell index, packed into one integer key so that ties resolve to the
// lower cell index.
class Candidate {
 public:
  Candidate() = default;
  Candidate(float distance, std::size_t cell)
      : key_(std::uint64_t{std::bit_cast<std::uint32_t>(distance)} << 32U | cell) {}

  float distance() const { return std::bit_cast<float>(static_cast<std::uint32_t>(key_ >> 32U)); }
  std::int32_t cell() const { return static_cast<std::int32_t>(key_); }
  bool operator<(const Candidate& other) const { return key_ < other.key_; }

 private:
  std::uint64_t key_ = std::uint64_t{0x7F800000} << 32U;  // Infinite distance.
};

// A max-heap of the k nearest candidates, in caller-owned storage.
class TopKHeap {
 public:
  explicit TopKHeap(std::span<Candidate> heap) : heap_(heap) {}

  std::size_t k() const { return heap_.size(); }
  float max_distance() const { return heap_.front().distance(); }

  void Clear() { std::ranges::fill(heap_, Candidate()); }

  void Push(Candidate candidate) {
    if (k() == 1) {
      heap_[0] = std::min(heap_[0], candidate);
    } else if (k() == 2) {
      heap_[0] = std::max(heap_[1], std::min(heap_[0], candidate));
      heap_[1] = std::min(heap_[1], candidate);
    } else if (candidate < heap_.front()) {
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.back() = candidate;
      std::push_heap(heap_.begin(), heap_.end());
    }
  }

  // Sorts in place, nearest first. Push must not be called afterwards.
  std::span<const Candidate> SortAscending() {
    if (k() == 2) std::swap(heap_[0], heap_[1]);
    if (k() > 2) std::sort_heap(heap_.begin(), heap_.end());
    return heap_;
  }

 private:
  std::span<Candidate> heap_;
};

}  // namespace som
