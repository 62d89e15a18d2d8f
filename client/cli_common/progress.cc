#include "client/cli_common/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <format>

#include "client/cli_common/console.h"
#include "client/cli_common/message_format.h"

namespace som::client {
namespace {

std::string FormatProgress(const v1::JobEvent& event) {
  std::string text = std::format("epoch {}/{}", event.epoch(), event.epochs());
  if (event.has_quantization_error()) text += "  QE " + FormatRounded(event.quantization_error());
  return text + std::format("  {:.1f} s", event.elapsed_seconds());
}

std::string FormatProgressBar(const v1::JobEvent& event) {
  constexpr std::size_t kBarWidth = 30;
  const std::size_t filled_width =
      kBarWidth * event.epoch() / std::max({event.epochs(), event.epoch(), 1U});
  return std::format("[{:<{}}] ", std::string(filled_width, '#'), kBarWidth);
}

// Shows a progress bar on a terminal. Otherwise, after the first second, prints a line for every
// 10% of the epochs.
void ShowProgress(const v1::JobEvent& event) {
  if (event.state() == v1::JOB_STATE_QUEUED) SetStatusLine("queued as job " + event.job());
  if (event.state() != v1::JOB_STATE_RUNNING) return;
  if (IsTerminal(STDERR_FILENO)) {
    SetStatusLine(FormatProgressBar(event) + FormatProgress(event));
  } else if (event.elapsed_seconds() >= 1 &&
             event.epoch() % std::max(event.epochs() / 10, 1U) == 0) {
    PrintToStderr(FormatProgress(event));
  }
}

}  // namespace

absl::Status ReportJobEvent(const v1::JobEvent& event, bool json) {
  PrintWarnings(event.warnings());
  if (json) return PrintJson(event);
  ShowProgress(event);
  return absl::OkStatus();
}

std::string FormatTrainingSummary(std::string_view model_description,
                                  const v1::JobEvent& final_event) {
  return std::format("trained {} in {:.3g} s: quantization error {}, topographic error {}\n",
                     model_description, final_event.train_seconds(),
                     FormatRounded(final_event.quantization_error()),
                     FormatRounded(final_event.topographic_error()));
}

}  // namespace som::client
