#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <format>
#include <thread>

#include "client/cli_common/console.h"
#include "client/cli_common/flags.h"
#include "client/cli_common/training_flags.h"
#include "core/util/file_util.h"
#include "core/util/malloc_tuning.h"
#include "core/util/status.h"
#include "mpi/distributed_training.h"
#include "mpi/mpi_communicator.h"

namespace som::mpi {
namespace {

client::Flags DeclareFlags(TrainingJob& job, int& thread_count) {
  client::Flags flags("som-mpi", "Trains one map on the rows of many processes.", SOMD_VERSION);
  flags.AddPositionalList(
      "FILE",
      "Tables or .npy arrays, partitioned across the ranks. A path that contains "
      "{rank} is read by every rank, with its rank number substituted",
      client::MakeListParser(job.input_paths));
  flags.AddOption("-o,--output", "FILE", "Output path of the model, for `som import`",
                  client::MakeStringParser(job.output_path));
  flags.AddNumericOption<std::uint16_t>("--threads",
                                        "Threads per rank (default: cores / ranks on the node)",
                                        [&](auto n) { thread_count = n; });
  flags.AddSwitch("--json", "Print JSON", [&] { job.train_arguments.json = true; });
  client::AddTrainingFlags(flags, job.train_arguments);
  client::AddTableFormatFlags(flags, job.train_arguments.table);
  flags.SetFooter(
      "--start-model is the path of an exported model file.\n"
      "Example: mpirun -n 8 som-mpi part-*.csv --grid 40x40 -o orders.som");
  return flags;
}

// mpirun may bind a rank to a few cores, or leave several ranks unbound on the same cores.
int GetDefaultThreadCount(const MpiCommunicator& communicator) {
  const auto cores_per_rank = std::thread::hardware_concurrency() / communicator.node_rank_count();
  return std::clamp(static_cast<int>(cores_per_rank), 1, tbb::info::default_concurrency());
}

int Main(int argc, const char* const* argv) {
  // With SIGXFSZ ignored, a write past the file size limit fails and gets the normal cleanup.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  const MpiCommunicator communicator;
  TrainingJob job;
  int thread_count = 0;
  if (const auto early_exit = DeclareFlags(job, thread_count).Parse(argc, argv)) {
    if (communicator.rank() == 0) {
      if (!early_exit->error.empty()) client::PrintToStderr(early_exit->error);
      WriteToStdout(early_exit->output).IgnoreError();
    }
    return early_exit->code;
  }
  if (thread_count == 0) thread_count = GetDefaultThreadCount(communicator);
  TuneAllocator(thread_count);
  try {
    tbb::task_arena arena(thread_count);
    const absl::Status status =
        arena.execute([&] { return RunDistributedTraining(job, communicator); });
    if (!status.ok()) communicator.AbortJob(GetMessage(status));
  } catch (const std::exception& error) {
    communicator.AbortJob(std::format("rank {} failed: {}", communicator.rank(), error.what()));
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace som::mpi

int main(int argc, char** argv) { return som::mpi::Main(argc, argv); }
