#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace som {

// Returns a 30-bit hash of `category` as a float in [2^-99, 2^29). Training stores this in place of
// the text until it knows the vocabulary. It is equal in all processes.
float HashCategory(std::string_view category);

// Finds the frequent values of a stream in bounded memory (Misra and Gries, 1982). It keeps every
// value whose relative frequency exceeds 1 / kCapacity, regardless of the input order.
class CategoryCounter {
 public:
  static constexpr std::size_t kCapacity = 4096;

  void AddValue(std::string_view category);

  // Returns up to `max_count` values, most frequent first.
  std::vector<std::string> GetMostFrequent(std::size_t max_count) const;

  std::size_t CountRepeatedValues() const;
  std::size_t value_count() const { return counts_.size(); }
  std::size_t size_bytes() const { return size_bytes_; }

 private:
  absl::flat_hash_map<std::string, std::uint32_t> counts_;  // Lower bounds.
  std::size_t size_bytes_ = 0;
};

}  // namespace som
