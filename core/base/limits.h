#pragma once

#include <cstddef>
#include <format>
#include <string_view>

#include "absl/status/status.h"

namespace som {

// Size limits of the core library. All are documented in the API.
inline constexpr std::size_t kMaxFeatures = std::size_t{1} << 16;
inline constexpr std::size_t kMaxCells = std::size_t{1} << 20;
inline constexpr std::size_t kMaxCodebookValues = std::size_t{1} << 28;
inline constexpr std::size_t kMaxRows = (std::size_t{1} << 31) - 1;
inline constexpr std::size_t kMaxLabels = std::size_t{1} << 16;
inline constexpr std::size_t kMaxNameBytes = 256;
// The vocabulary size of one categorical feature, and of all of a model's together.
inline constexpr std::size_t kMaxCategories = 128;
inline constexpr std::size_t kMaxTotalCategories = 2048;

// The maximum magnitude of a scaled value in a row or cell. Sums of squares of such values do not
// overflow a float.
inline constexpr float kMaxScaledValue = 1e16F;

// Returns RESOURCE_EXHAUSTED if `count` of `unit`, such as "rows", exceeds the `limit` set by
// `flag`.
inline absl::Status CheckLimit(std::size_t count, std::string_view unit, std::size_t limit,
                               std::string_view flag) {
  if (count <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      std::format("{} {} exceed the server's limit of {} ({})", count, unit, limit, flag));
}

inline absl::Status CheckColumnCount(std::size_t count, std::size_t limit) {
  return CheckLimit(count, "columns", limit, "--max-features");
}

}  // namespace som
