#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/model/model.h"
#include "core/visualization/view_values.h"

namespace som {

// `model_name` is a display name, such as "iris, version 3".

// Renders a view as an SVG document.
absl::StatusOr<std::string> PlotSvg(const Model& model, std::string_view model_name,
                                    const ViewRequest& request, const std::stop_token& stop = {});

// Renders a view as UTF-8 text with 24-bit ANSI colors. `columns` is the terminal width, in [20,
// 1000]; 0 means 80.
absl::StatusOr<std::string> PlotTerminal(const Model& model, std::string_view model_name,
                                         const ViewRequest& request, std::uint32_t columns = 0,
                                         const std::stop_token& stop = {});

}  // namespace som
