// Scores a file of rows with the C++ client library. Prints the minimum of 3 runs, in seconds.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <fstream>
#include <ios>
#include <print>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "som/client/client.h"

namespace som::bench {
namespace {

void CheckOrExit(bool condition, std::string_view message) {
  if (condition) return;
  std::println(stderr, "client_bulk: {}", message);
  std::quick_exit(EXIT_FAILURE);
}

std::vector<float> ReadFloats(const std::filesystem::path& path) {
  std::vector<float> values(std::filesystem::file_size(path) / sizeof(float));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(values.data()),
            static_cast<std::streamsize>(std::span(values).size_bytes()));
  CheckOrExit(file.good(), std::format("cannot read float32 values from {}", path.string()));
  return values;
}

double MeasureScoringSeconds(const client::Client& client, std::string_view model,
                             std::span<const float> values, std::size_t width) {
  const auto start = std::chrono::steady_clock::now();
  const auto response = client.Score(model, {.values = values, .width = width});
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  CheckOrExit(response.ok(), response.status().ToString());
  CheckOrExit(response->errors().empty() && response->scores_size() * width == values.size(),
              std::format("expected {} scores and no row errors, got {} scores and {} errors",
                          values.size() / width, response->scores_size(), response->errors_size()));
  return elapsed.count();
}

}  // namespace
}  // namespace som::bench

int main(int argc, char** argv) {
  som::bench::CheckOrExit(argc == 5, "usage: client_bulk SERVER MODEL FLOAT32_FILE WIDTH");
  const auto client = som::client::Client::Create({.server = argv[1]});
  som::bench::CheckOrExit(client.ok(), client.status().ToString());
  const std::vector<float> values = som::bench::ReadFloats(argv[3]);
  const auto time_run = [&] {
    return som::bench::MeasureScoringSeconds(*client, argv[2], values, std::stoul(argv[4]));
  };
  std::println("{}", std::min({time_run(), time_run(), time_run()}));
}
