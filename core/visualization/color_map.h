#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace som {

struct Color {
  std::uint8_t red = 0;
  std::uint8_t green = 0;
  std::uint8_t blue = 0;

  auto operator<=>(const Color&) const = default;
};

inline constexpr Color kNoDataColor = {.red = 0xe9, .green = 0xeb, .blue = 0xee};
inline constexpr int kColorMapSize = 64;

// Maps `fraction` in [0, 1] from dark to light, in kColorMapSize steps. Approximates viridis, by
// Nathaniel Smith and Stefan van der Walt, whose order is preserved under color blindness.
Color GetSequentialColor(double fraction);

// Masataka Okabe and Kei Ito's colorblind-safe palette, plus five colors. Further categories get
// lighter variants, then darker ones, and then the sequence repeats.
Color GetCategoryColor(std::size_t category);

// Returns black or white, whichever has more contrast with `background`.
Color GetContrastingTextColor(Color background);

// For example, "#440154".
std::string FormatHexColor(Color color);

}  // namespace som
