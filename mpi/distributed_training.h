#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli_common/arguments.h"
#include "mpi/mpi_communicator.h"

namespace som::mpi {

struct TrainingJob {
  std::vector<std::string> input_paths;
  std::string output_path;
  // As for `som train`, except that `start_model` is a file path.
  client::TrainArguments train_arguments;
};

// Runs this rank's part of `job`. Rank 0 reports progress and writes the model. After an error, the
// other ranks may be blocked in a collective, so the caller must abort the job.
absl::Status RunDistributedTraining(const TrainingJob& job, const MpiCommunicator& communicator);

}  // namespace som::mpi
