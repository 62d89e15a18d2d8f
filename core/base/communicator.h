#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "absl/functional/function_ref.h"

namespace som {

// The range [`first`, `end`) of one rank's shard within the concatenation of all shards in rank
// order, whose size is `total`.
template <typename Size>
struct ShardRange {
  Size first = 0;
  Size end = 0;
  Size total = 0;

  bool contains(Size index) const { return index >= first && index < end; }
};

// Collective operations among the processes (ranks) that train one map, each on its own shard of
// the rows.
//
// Every collective blocks until all ranks call it, and returns bit-identical results on all of
// them. All ranks must make the same calls in the same order, from one thread, so control flow may
// depend only on the results of collectives.
class Communicator {
 public:
  // A communicator of size 1, whose reductions are no-ops.
  static const Communicator& SingleProcess();

  virtual ~Communicator() = default;

  virtual std::size_t size() const = 0;
  virtual std::size_t rank() const = 0;

  // Replaces each of `values` with its sum over all ranks.
  virtual void AllReduceSum(std::span<float> values) const = 0;
  virtual void AllReduceSum(std::span<double> values) const = 0;
  void AllReduceScalars(std::same_as<double> auto&... values) const {
    std::array packed{values...};
    AllReduceSum(packed);
    std::tie(values...) = std::tuple_cat(packed);
  }
  std::size_t AllReduceCount(std::size_t local) const { return ComputeShardRange(local).total; }
  bool AllReduceOr(bool local) const { return AllReduceCount(local ? 1 : 0) > 0; }

  // Returns every rank's `local` list, indexed by rank.
  template <typename Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<std::vector<Value>> AllGather(const std::vector<Value>& local) const {
    std::vector<std::vector<Value>> lists;
    for (const std::vector<std::byte>& bytes : AllGatherBytes(std::as_bytes(std::span(local)))) {
      std::vector<Value>& list = lists.emplace_back(bytes.size() / sizeof(Value));
      if (!list.empty()) std::memcpy(list.data(), bytes.data(), bytes.size());
    }
    return lists;
  }
  std::vector<std::vector<std::string>> AllGather(const std::vector<std::string>& local) const;
  // Returns the concatenation of every rank's `local` list, in rank order.
  template <typename Value>
  std::vector<Value> AllGatherFlat(const std::vector<Value>& local) const {
    return {std::from_range, AllGather(local) | std::views::join};
  }

  template <typename Size>
  ShardRange<Size> ComputeShardRange(Size local) const {
    ShardRange<Size> shard;
    for (std::size_t source_rank = 0; const Size shard_size : AllGatherFlat(std::vector{local})) {
      if (source_rank++ == rank()) shard.first = shard.total;
      shard.total += shard_size;
    }
    shard.end = shard.first + local;
    return shard;
  }

 private:
  virtual std::vector<std::vector<std::byte>> AllGatherBytes(
      std::span<const std::byte> local) const = 0;
};

// ParallelFor for a `body` that calls collectives on `communicator`. Uses multiple threads only if
// the communicator has size 1.
void ParallelFor(const Communicator& communicator, std::size_t count, std::size_t cycles_per_item,
                 absl::FunctionRef<void(std::size_t, std::size_t)> body);

}  // namespace som
