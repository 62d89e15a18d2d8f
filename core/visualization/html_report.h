#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/model/model.h"

namespace som {

// Renders the model's quality metrics and views as one HTML page with no scripts or external
// resources, at most a few megabytes for any model. See PlotSvg for `model_name` and FindClusters
// for `cluster_count`.
absl::StatusOr<std::string> RenderHtmlReport(const Model& model, std::string_view model_name,
                                             std::uint32_t cluster_count = 0,
                                             const std::stop_token& stop = {});

}  // namespace som
