#include "mpi/mpi_communicator.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <format>
#include <limits>
#include <numeric>
#include <ranges>

#include "client/cli_common/console.h"
#include "core/base/limits.h"

namespace som::mpi {
namespace {

constexpr int kFailureTag = 1;
constexpr std::size_t kMaxMessageBytes = 1 << 14;

// MPI element counts are ints. The largest reduction is an epoch's sums, with one weight per value.
constexpr std::size_t kMaxElementCount = std::numeric_limits<int>::max();
static_assert(2 * kMaxCodebookValues <= kMaxElementCount);

[[noreturn]] void PrintAndAbort(std::string_view message) {
  client::PrintToStderr(message.substr(0, message.find('\0')));
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

MpiCommunicator::MpiCommunicator() : failure_message_(kMaxMessageBytes, '\0') {
  int thread_support = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &thread_support);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm node_communicator = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_communicator);
  MPI_Comm_size(node_communicator, &node_rank_count_);
  MPI_Comm_free(&node_communicator);
  if (rank_ == 0) {
    MPI_Irecv(failure_message_.data(), kMaxMessageBytes, MPI_CHAR, MPI_ANY_SOURCE, kFailureTag,
              MPI_COMM_WORLD, &failure_request_);
  }
  if (thread_support < MPI_THREAD_FUNNELED) {
    AbortJob("the MPI library does not support MPI_THREAD_FUNNELED");
  }
}

MpiCommunicator::~MpiCommunicator() {
  WaitAtBarrier();
  if (rank_ == 0) MPI_Cancel(&failure_request_);
  MPI_Wait(&failure_request_, MPI_STATUS_IGNORE);
  MPI_Finalize();
}

void MpiCommunicator::AllReduceSum(std::span<float> values) const {
  AllReduceSumInPlace(values.data(), values.size(), MPI_FLOAT);
}

void MpiCommunicator::AllReduceSum(std::span<double> values) const {
  AllReduceSumInPlace(values.data(), values.size(), MPI_DOUBLE);
}

void MpiCommunicator::AllReduceSumInPlace(void* values, std::size_t count,
                                          MPI_Datatype type) const {
  WaitAtBarrier();
  MPI_Allreduce(MPI_IN_PLACE, values, static_cast<int>(count), type, MPI_SUM, MPI_COMM_WORLD);
}

std::vector<std::vector<std::byte>> MpiCommunicator::AllGatherBytes(
    std::span<const std::byte> local_bytes) const {
  std::vector<std::uint64_t> sizes_bytes(size_);
  sizes_bytes[rank_] = local_bytes.size();
  AllReduceSumInPlace(sizes_bytes.data(), sizes_bytes.size(), MPI_UINT64_T);
  const std::size_t total_bytes = std::reduce(sizes_bytes.begin(), sizes_bytes.end());
  if (total_bytes > kMaxElementCount) {
    AbortJob(std::format(
        "the ranks' summaries total {} bytes, exceeding the MPI limit of {}; use fewer ranks",
        total_bytes, kMaxElementCount));
  }

  const std::vector<int> counts(sizes_bytes.begin(), sizes_bytes.end());
  std::vector<int> offsets(size_);
  std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
  std::vector<std::byte> gathered_bytes(total_bytes);
  WaitAtBarrier();
  MPI_Allgatherv(local_bytes.data(), counts[rank_], MPI_BYTE, gathered_bytes.data(), counts.data(),
                 offsets.data(), MPI_BYTE, MPI_COMM_WORLD);

  std::vector<std::vector<std::byte>> bytes_by_rank;
  bytes_by_rank.reserve(size_);
  for (const auto [offset, count] : std::views::zip(offsets, counts)) {
    bytes_by_rank.emplace_back(std::from_range, std::span(gathered_bytes).subspan(offset, count));
  }
  return bytes_by_rank;
}

void MpiCommunicator::WaitAtBarrier() const {
  std::array requests = {MPI_REQUEST_NULL, failure_request_};
  MPI_Ibarrier(MPI_COMM_WORLD, requests.data());
  int completed_index = 0;
  MPI_Waitany(requests.size(), requests.data(), &completed_index, MPI_STATUS_IGNORE);
  if (completed_index == 1) PrintAndAbort(failure_message_);
}

void MpiCommunicator::CheckForFailure() const {
  if (rank_ > 0) return;
  int has_failed = 0;
  MPI_Test(&failure_request_, &has_failed, MPI_STATUS_IGNORE);
  if (has_failed != 0) PrintAndAbort(failure_message_);
}

void MpiCommunicator::AbortJob(std::string_view message) const {
  if (rank_ == 0) PrintAndAbort(message);
  MPI_Ssend(message.data(), static_cast<int>(std::min(message.size(), kMaxMessageBytes)), MPI_CHAR,
            0, kFailureTag, MPI_COMM_WORLD);
  while (true) pause();  // Blocks until rank 0 aborts the job.
}

}  // namespace som::mpi
