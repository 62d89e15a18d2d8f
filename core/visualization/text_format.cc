#include "core/visualization/text_format.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "absl/strings/str_replace.h"

namespace som {

std::size_t GetDisplayWidth(std::string_view text) {
  // std::format computes the display width of Unicode text, but exposes it only through padding.
  const std::size_t field_width = 2 * text.size() + 1;
  return field_width + text.size() - std::formatted_size("{:{}}", text, field_width);
}

std::string TruncateToWidth(std::string_view text, std::size_t max_width) {
  if (GetDisplayWidth(text) <= max_width) return std::string(text);
  return std::format("{:.{}}…", text, max_width - 1);
}

std::string EscapeXml(std::string_view text) {
  return absl::StrReplaceAll(
      std::string(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string_view GetCategoryDisplayName(std::string_view category) {
  return category.empty() ? "(missing)" : category;
}

std::string FormatDisplayNumber(double value, double spread) {
  const double magnitude = std::abs(value);
  double digit_count = 3;
  if (spread > 0 && magnitude > spread) digit_count += std::floor(std::log10(magnitude / spread));
  if (magnitude >= 100 && magnitude < 1e7) {
    digit_count = std::max(digit_count, std::ceil(std::log10(magnitude + 1)));
  }
  return std::format("{:.{}g}", value + 0.0, static_cast<int>(std::min(digit_count, 15.0)));
}

}  // namespace som
