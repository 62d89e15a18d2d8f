#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "absl/status/status.h"
#include "client/cli/command_line.h"
#include "client/cli/interrupt.h"
#include "client/cli_common/console.h"
#include "core/util/file_util.h"
#include "core/util/status.h"
#include "som/client/client.h"

namespace som::client {
namespace {

// Opens /dev/null on each closed standard descriptor, so that no socket reuses its number. The
// access mode is reversed, so that I/O on the descriptor still fails.
void ReserveStandardDescriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

// By default glibc returns each batch's buffers to the kernel, causing page faults in the next
// batch.
void ConfigureMalloc() {
  constexpr int kMiB = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 32 * kMiB);
}

int ReportStatusAndGetExitCode(const absl::Status& status) {
  if (!status.ok()) PrintToStderr(GetMessage(status));
  if (absl::IsUnauthenticated(status)) {
    PrintToStderr("specify a token with --token-file or $SOM_TOKEN");
  }
  // Terminating by SIGINT makes a calling shell abort its script too.
  if (WasInterrupted()) static_cast<void>(std::raise(SIGINT));
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

int Main(int argc, const char* const* argv) {
  ReserveStandardDescriptors();
  ConfigureMalloc();
  // Makes a write beyond RLIMIT_FSIZE fail with an error, so that the usual cleanup runs.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));

  Invocation invocation;
  if (const auto early_exit = DeclareCommandLine(invocation).Parse(argc, argv)) {
    if (!early_exit->error.empty()) PrintToStderr(early_exit->error);
    return early_exit->code + ReportStatusAndGetExitCode(WriteToStdout(early_exit->output));
  }
  const auto client = Client::Create(invocation.options);
  return ReportStatusAndGetExitCode(client.ok() ? invocation.run(*client) : client.status());
}

}  // namespace
}  // namespace som::client

int main(int argc, char** argv) { return som::client::Main(argc, argv); }
