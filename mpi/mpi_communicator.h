#pragma once

#include <mpi.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/communicator.h"

namespace som::mpi {

// Communicator over MPI_COMM_WORLD. It initializes and finalizes MPI, so create one per process and
// use it only on the main thread. An MPI error aborts the job (MPI's default error handler).
class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator();
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;
  ~MpiCommunicator() override;

  std::size_t size() const override { return size_; }
  std::size_t rank() const override { return rank_; }
  std::size_t node_rank_count() const { return node_rank_count_; }

  void AllReduceSum(std::span<float> values) const override;
  void AllReduceSum(std::span<double> values) const override;

  // Aborts all ranks. Only rank 0 prints `message`, so there is one message even if several ranks
  // fail.
  [[noreturn]] void AbortJob(std::string_view message) const;
  // Aborts the job if another rank has failed. Rank 0 detects failures while in a collective, and
  // must call this periodically during long local work.
  void CheckForFailure() const;

 private:
  std::vector<std::vector<std::byte>> AllGatherBytes(
      std::span<const std::byte> local_bytes) const override;
  void AllReduceSumInPlace(void* values, std::size_t count, MPI_Datatype type) const;
  // Barrier that aborts if a rank has failed. It must precede every blocking collective: these are
  // the fastest, but would wait forever for a failed rank.
  void WaitAtBarrier() const;

  int size_ = 0;
  int rank_ = 0;
  int node_rank_count_ = 0;
  // On rank 0, the pending receive for the first failure, and its buffer.
  mutable MPI_Request failure_request_ = MPI_REQUEST_NULL;
  std::string failure_message_;
};

}  // namespace som::mpi
