#include "core/dataset/category_counter.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <ranges>
#include <utility>

namespace som {
namespace {

// A string and a count in a table that is at least half full, and the allocator's overhead.
constexpr std::size_t kBytesPerEntry = 96;

}  // namespace

float HashCategory(std::string_view category) {
  const auto bits = static_cast<std::uint32_t>(std::hash<std::string_view>()(category)) >> 2U;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(0x1p-99F) + bits);
}

void CategoryCounter::AddValue(std::string_view category) {
  if (counts_[absl::string_view(category.data(), category.size())]++ > 0) return;
  size_bytes_ += kBytesPerEntry + category.size();
  if (counts_.size() <= kCapacity) return;
  for (auto entry = counts_.begin(); entry != counts_.end();) {
    const auto current = entry++;
    if (--current->second > 0) continue;
    size_bytes_ -= kBytesPerEntry + current->first.size();
    counts_.erase(current);
  }
}

std::size_t CategoryCounter::CountRepeatedValues() const {
  return std::ranges::count_if(counts_, [](const auto& entry) { return entry.second > 1; });
}

std::vector<std::string> CategoryCounter::GetMostFrequent(std::size_t max_count) const {
  std::vector<std::pair<std::int64_t, std::string_view>> entries;  // Counts are negated.
  entries.reserve(counts_.size());
  for (const auto& [category, count] : counts_)
    entries.emplace_back(-std::int64_t{count}, category);
  std::ranges::sort(entries);
  return {std::from_range, entries | std::views::take(max_count) | std::views::values |
                               std::views::transform([](std::string_view category) {
                                 return std::string(category);
                               })};
}

}  // namespace som
