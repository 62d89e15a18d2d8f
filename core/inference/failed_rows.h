#pragma once

#include <cstdint>
#include <format>
#include <string>
#include <string_view>

namespace som {

// Counts the rows of a stream that failed, and keeps the first error.
struct FailedRows {
  std::uint64_t count = 0;
  std::string first_error;

  // `row` is the index in the whole stream.
  void AddError(std::uint64_t row, std::string_view message) {
    if (count++ == 0) first_error = std::format("row {}: {}", row, message);
  }
};

}  // namespace som
