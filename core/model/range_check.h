#pragma once

#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "core/util/status.h"

namespace som {

// The maximum magnitude of a stored statistic. Sums over all cells cannot overflow below it.
inline constexpr double kMaxStatistic = 1e30;

// Checks the size of one of a model's arrays, and that every value is in the closed range.
template <typename Values>
absl::Status ValidateValues(std::string_view description, const Values& values,
                            std::size_t expected_size, double min_value, double max_value) {
  if (values.size() != expected_size) {
    return InvalidArgumentErrorf("the model has {} {}, expected {}", values.size(), description,
                                 expected_size);
  }
  for (const double value : values) {
    if (value >= min_value && value <= max_value) continue;
    return InvalidArgumentErrorf("the model's {} must be in [{}, {}], got {}", description,
                                 min_value, max_value, value);
  }
  return absl::OkStatus();
}

}  // namespace som
