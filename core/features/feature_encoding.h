#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace som {

enum class Transform : std::uint8_t { kNone, kLog };

// The name in reports of the category for all out-of-vocabulary values.
inline constexpr std::string_view kOtherCategory = "(other)";

// How one feature maps to dimensions, beyond scaling. Feature i has dimension i, and one indicator
// dimension per category or sentinel; those come after the dimensions of all features. Numbers here
// are in the units of Scaler::ConvertToFloat.
struct FeatureEncoding {
  // If so, dimension i is the indicator of all values that are not in `categories`.
  bool is_categorical = false;
  // Sorted. The empty string represents a missing value, if those recur in the training rows.
  std::vector<std::string> categories;
  // Codes such as 9999 among measurements. One sets its indicator, and leaves dimension i missing.
  std::vector<float> sentinels;
  std::uint32_t first_indicator = 0;

  // If `log_scale` > 0, x = value - `log_center` becomes sign(x) * log(1 + |x| / `log_scale`).
  float log_scale = 0;
  float log_center = 0;

  std::size_t indicator_count() const { return categories.size() + sentinels.size(); }
  Transform transform() const { return log_scale > 0 ? Transform::kLog : Transform::kNone; }

  bool operator==(const FeatureEncoding&) const = default;
};

}  // namespace som
