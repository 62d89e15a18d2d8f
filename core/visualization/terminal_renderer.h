#pragma once

#include <span>
#include <string>

#include "core/visualization/figure.h"

namespace som {

// Both functions return lines at most `columns` wide, with 24-bit ANSI colors. `columns` must be >=
// 20.

// `figure` must be at most `columns` tiles wide.
std::string RenderMapText(const Figure& figure, int columns);

// Renders a bar chart of one value per epoch, starting at epoch 1.
std::string RenderCurveText(const Heading& heading, std::span<const double> values, int columns);

}  // namespace som
