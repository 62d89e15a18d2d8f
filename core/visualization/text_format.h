#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace som {

// Printable text is the output of EscapeUnprintable.

// Returns the width of printable `text` in terminal columns.
std::size_t GetDisplayWidth(std::string_view text);

// Truncates printable `text` to `max_width` >= 1 columns, ending in an ellipsis if truncated.
std::string TruncateToWidth(std::string_view text, std::size_t max_width);

// Escapes printable `text` for use in an XML or HTML element or attribute.
std::string EscapeXml(std::string_view text);

// Returns `category`, or "(missing)" for the empty one.
std::string_view GetCategoryDisplayName(std::string_view category);

// Formats `value` with enough significant digits to distinguish it from values about `spread` away.
std::string FormatDisplayNumber(double value, double spread = 0);

}  // namespace som
