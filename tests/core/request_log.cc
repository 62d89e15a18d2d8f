#include "tests/core/request_log.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/core/test_table.h"

namespace som {

std::vector<LoggedRequest> GenerateRequests(std::uint64_t seed, std::size_t row_count) {
  constexpr std::array kCountries = {"DE", "FR", "US"};
  std::mt19937_64 engine(seed);
  std::lognormal_distribution<double> latency;
  std::normal_distribution<double> load;
  std::discrete_distribution<std::size_t> country({6, 3, 1});
  std::bernoulli_distribution is_post(0.3);
  std::vector<LoggedRequest> requests(row_count);
  for (LoggedRequest& request : requests) {
    request = {.latency = 50 * latency(engine),
               .load = load(engine),
               .country = kCountries[country(engine)],
               .method = is_post(engine) ? "POST" : "GET"};
  }
  return requests;
}

Table MakeRequestTable(const std::vector<LoggedRequest>& requests) {
  Table numbers{.width = 2, .columns = {"latency", "load"}};
  std::vector<std::string> countries;
  std::vector<std::string> methods;
  for (const LoggedRequest& request : requests) {
    numbers.values.insert(numbers.values.end(), {request.latency, request.load});
    countries.push_back(request.country);
    methods.push_back(request.method);
  }
  return AppendTextColumn(AppendTextColumn(numbers, "country", std::move(countries)), "method",
                          std::move(methods));
}

Table GenerateRequestTable(std::uint64_t seed, std::size_t row_count) {
  return MakeRequestTable(GenerateRequests(seed, row_count));
}

}  // namespace som
