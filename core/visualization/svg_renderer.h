#pragma once

#include <span>
#include <string>

#include "core/visualization/figure.h"

namespace som {

// Both functions return an <svg> element with no ids or styles, usable standalone or inside HTML.

// A thumbnail is smaller and has no subtitle, footnote or tooltips.
std::string RenderMapSvg(const Figure& figure, bool is_thumbnail = false);

// Renders a line chart of one value per epoch, starting at epoch 1.
std::string RenderCurveSvg(const Heading& heading, std::span<const double> values);

}  // namespace som
