#include "core/visualization/plot.h"

#include <vector>

#include "core/util/status.h"
#include "core/visualization/figure.h"
#include "core/visualization/svg_renderer.h"
#include "core/visualization/terminal_renderer.h"

namespace som {

absl::StatusOr<std::string> PlotSvg(const Model& model, std::string_view model_name,
                                    const ViewRequest& request, const std::stop_token& stop) {
  SOM_ASSIGN_OR_RETURN(const std::vector<double> values, ComputeViewValues(model, request, stop));
  if (request.view == View::kTrainingCurve)
    return RenderCurveSvg(MakeHeading(model_name, request), values);
  return RenderMapSvg(
      MakeFigure(model, model_name, request, values, {.max_width = 256, .max_height = 256}));
}

absl::StatusOr<std::string> PlotTerminal(const Model& model, std::string_view model_name,
                                         const ViewRequest& request, std::uint32_t columns,
                                         const std::stop_token& stop) {
  if (columns != 0 && (columns < 20 || columns > 1000)) {
    return InvalidArgumentErrorf("columns must be in [20, 1000], got {}", columns);
  }
  const int width = columns == 0 ? 80 : columns;
  SOM_ASSIGN_OR_RETURN(const std::vector<double> values, ComputeViewValues(model, request, stop));
  if (request.view == View::kTrainingCurve) {
    return RenderCurveText(MakeHeading(model_name, request), values, width);
  }
  return RenderMapText(
      MakeFigure(model, model_name, request, values, {.max_width = width, .max_height = width}),
      width);
}

}  // namespace som
