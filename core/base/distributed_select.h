#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "core/base/communicator.h"

namespace som {

// Returns the key at `index` in the sorted concatenation of all ranks' `items`. Reorders `items`.
//
// Distributed quickselect. Each rank proposes its local quantile as the pivot, so a single process
// finishes in one iteration.
template <typename Item, typename Key = std::identity>
double SelectNthKey(std::span<Item> items, std::size_t index, const Communicator& communicator,
                    Key key = {}) {
  struct Proposal {
    double key = 0;
    std::size_t item_count = 0;
  };
  for (std::size_t total_count = communicator.AllReduceCount(items.size());;) {
    std::vector<Proposal> local_proposals;
    if (!items.empty()) {
      const auto nth = items.begin() + index * items.size() / total_count;
      std::ranges::nth_element(items, nth, {}, key);
      local_proposals.push_back({.key = std::invoke(key, *nth), .item_count = items.size()});
    }
    std::vector<Proposal> proposals = communicator.AllGatherFlat(local_proposals);
    if (proposals.size() == 1) return proposals.front().key;
    std::ranges::sort(proposals, {}, &Proposal::key);
    auto chosen = proposals.begin();
    for (std::size_t cumulative_count = chosen->item_count; cumulative_count <= index;)
      cumulative_count += (++chosen)->item_count;
    const double pivot = chosen->key;

    const std::span<Item> not_below =
        std::ranges::partition(items, [&](double value) { return value < pivot; }, key);
    const std::span<Item> above =
        std::ranges::partition(not_below, [&](double value) { return value == pivot; }, key);
    if (const std::size_t below_count = total_count - communicator.AllReduceCount(not_below.size());
        index < below_count) {
      items = items.first(items.size() - not_below.size());
      total_count = below_count;
    } else if (const std::size_t not_above_count =
                   total_count - communicator.AllReduceCount(above.size());
               index >= not_above_count) {
      items = above;
      index -= not_above_count;
      total_count -= not_above_count;
    } else {
      return pivot;
    }
  }
}

}  // namespace som
