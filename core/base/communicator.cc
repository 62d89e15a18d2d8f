#include "core/base/communicator.h"

#include "core/base/parallel.h"

namespace som {
namespace {

class SingleProcessCommunicator final : public Communicator {
 public:
  std::size_t size() const override { return 1; }
  std::size_t rank() const override { return 0; }
  void AllReduceSum(std::span<float>) const override {}
  void AllReduceSum(std::span<double>) const override {}

 private:
  std::vector<std::vector<std::byte>> AllGatherBytes(
      std::span<const std::byte> local) const override {
    return {{std::from_range, local}};
  }
};

}  // namespace

const Communicator& Communicator::SingleProcess() {
  static const SingleProcessCommunicator instance;
  return instance;
}

std::vector<std::vector<std::string>> Communicator::AllGather(
    const std::vector<std::string>& local) const {
  std::vector<std::size_t> local_lengths;
  std::vector<char> local_chars;
  for (const std::string& text : local) {
    local_lengths.push_back(text.size());
    local_chars.append_range(text);
  }
  const auto lengths = AllGather(local_lengths);
  const std::vector<char> chars = AllGatherFlat(local_chars);

  std::vector<std::vector<std::string>> lists(size());
  auto next = chars.begin();
  for (std::size_t source_rank = 0; source_rank < size(); ++source_rank) {
    for (const std::size_t length : lengths[source_rank]) {
      lists[source_rank].emplace_back(next, next + length);
      next += length;
    }
  }
  return lists;
}

void ParallelFor(const Communicator& communicator, std::size_t count, std::size_t cycles_per_item,
                 absl::FunctionRef<void(std::size_t, std::size_t)> body) {
  if (communicator.size() == 1) {
    ParallelFor(count, cycles_per_item, body);
  } else {
    body(0, count);
  }
}

}  // namespace som
