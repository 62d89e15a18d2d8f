#include "core/visualization/color_map.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

namespace som {
namespace {

constexpr std::array kViridis = {0x440154, 0x482878, 0x3e4989, 0x31688e, 0x26828e,
                                 0x1f9e89, 0x35b779, 0x6ece58, 0xb5de2b, 0xfde725};
constexpr std::array kCategoryPalette = {0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7,
                                         0x56b4e9, 0xd55e00, 0xf0e442, 0x332288,
                                         0x882255, 0xffaabb, 0xbbcc33, 0x555555};

Color InterpolateColor(int from_rgb, int to_rgb, double fraction) {
  const auto interpolate_channel = [&](int shift) {
    return static_cast<std::uint8_t>(
        std::lround(std::lerp((from_rgb >> shift) & 0xff, (to_rgb >> shift) & 0xff, fraction)));
  };
  return {.red = interpolate_channel(16),
          .green = interpolate_channel(8),
          .blue = interpolate_channel(0)};
}

}  // namespace

Color GetSequentialColor(double fraction) {
  const double step =
      fraction > 0 ? std::min(std::floor(fraction * kColorMapSize), kColorMapSize - 1.0) : 0;
  const double position = step / (kColorMapSize - 1) * (kViridis.size() - 1);
  return InterpolateColor(kViridis[static_cast<std::size_t>(std::floor(position))],
                          kViridis[static_cast<std::size_t>(std::ceil(position))],
                          position - std::floor(position));
}

Color GetCategoryColor(std::size_t category) {
  const int base_rgb = kCategoryPalette[category % kCategoryPalette.size()];
  const std::size_t variant = category / kCategoryPalette.size() % 3;
  return InterpolateColor(base_rgb, variant == 1 ? 0xffffff : 0x000000, variant == 0 ? 0 : 0.4);
}

Color GetContrastingTextColor(Color background) {
  const double brightness = 0.3 * background.red + 0.59 * background.green + 0.11 * background.blue;
  return brightness > 135 ? Color{} : Color{.red = 0xff, .green = 0xff, .blue = 0xff};
}

std::string FormatHexColor(Color color) {
  return std::format("#{:02x}{:02x}{:02x}", color.red, color.green, color.blue);
}

}  // namespace som
