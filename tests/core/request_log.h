#pragma once

// A mixed table, as a web service logs it.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/core/test_table.h"

namespace som {

// The defaults are those of a typical request.
struct LoggedRequest {
  double latency = 50;         // Log-normal.
  double load = 0;             // Standard normal.
  std::string country = "DE";  // DE in 60% of the requests, FR in 30% and US in 10%.
  std::string method = "GET";  // GET in 70%, and POST in 30%.
};

// The column indices of the fields.
inline constexpr std::size_t kLatencyColumn = 0;
inline constexpr std::size_t kLoadColumn = 1;
inline constexpr std::size_t kCountryColumn = 2;
inline constexpr std::size_t kMethodColumn = 3;

// The fields are independent.
std::vector<LoggedRequest> GenerateRequests(std::uint64_t seed, std::size_t row_count);
Table MakeRequestTable(const std::vector<LoggedRequest>& requests);
Table GenerateRequestTable(std::uint64_t seed, std::size_t row_count);

}  // namespace som
