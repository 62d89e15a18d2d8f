// Usage: load_client MODEL WIDTH RETRIES
//
// Calls Score through the C++ client until stdin is closed. Prints one line per call: the start
// time on the monotonic clock, then the model version or the error.

#include <chrono>
#include <cstddef>
#include <format>
#include <iostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "som/client/client.h"

namespace {

void RunScoreLoop(const std::stop_token& stop, const som::client::Client& client,
                  const std::string& model, std::size_t row_count, std::size_t width) {
  const std::vector<float> values(row_count * width);
  while (!stop.stop_requested()) {
    const std::chrono::duration<double> start_time =
        std::chrono::steady_clock::now().time_since_epoch();
    const auto response = client.Score(model, {.values = std::span(values), .width = width});
    const std::string result =
        response.ok() ? std::to_string(response->version()) : response.status().ToString();
    std::cout << std::format("{} {}\n", start_time.count(), result) << std::flush;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  auto options = som::client::Options::FromEnvironment();
  options.retries = std::stoi(arguments.at(2));
  const auto client = som::client::Client::Create(options).value();
  std::vector<std::jthread> threads;
  // 50,000 rows span several RPCs, which must use the same version even across replicas.
  for (const std::size_t row_count : {1, 1, 1, 50'000}) {
    threads.emplace_back(RunScoreLoop, client, arguments[0], row_count, std::stoul(arguments[1]));
  }
  std::cin.get();
}
