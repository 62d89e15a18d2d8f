#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "som/v1/training.pb.h"

namespace som::client {

// Prints the warnings of `event`, then prints `event` as JSON if `json` is true, or else updates
// the progress display.
absl::Status ReportJobEvent(const v1::JobEvent& event, bool json);

// Returns a line with the training time and quality metrics in `final_event`.
std::string FormatTrainingSummary(std::string_view model_description,
                                  const v1::JobEvent& final_event);

}  // namespace som::client
