#pragma once

#include <gmock/gmock.h>

#include <cstddef>
#include <cstdlib>
#include <numeric>
#include <print>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace som {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;
using testing::Lt;
using testing::Not;
using testing::StartsWith;

inline auto ElementsAreNear(const std::vector<double>& values) {
  return testing::Pointwise(DoubleNear(1e-5), values);
}

// Returns "CODE: message", or "OK".
template <typename Value>
std::string GetStatusString(const absl::StatusOr<Value>& result) {
  return result.status().ToString();
}

inline double SumValues(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end());
}

// Returns `full_size` if the environment variable SOMD_FULL_SIZE is set, else `quick_size`.
inline std::size_t SelectTestSize(std::size_t quick_size, std::size_t full_size) {
  return std::getenv("SOMD_FULL_SIZE") == nullptr ? quick_size : full_size;
}

// Prints a measurement that the documentation cites, and returns `value`.
inline double ReportMeasurement(std::string_view name, double value) {
  std::println("{}: {:.4g}", name, value);
  return value;
}

}  // namespace som
