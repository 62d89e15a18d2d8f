// A checkout service that scores each order before accepting it.
//
// Reads one order per line, as "amount items seconds_on_page", and prints a decision for each.
// Train the model on past orders with those columns:
//
//   som train orders past_orders.csv
//   echo "42.50 3 180" | checkout
//
// Scoring times out after kScoreTimeout. If somd is unavailable or slow, the service fails open: it
// accepts the order, marks it as unscored, and calls somd again for the next order.

#include <array>
#include <chrono>
#include <cstdio>
#include <format>
#include <iostream>
#include <print>
#include <sstream>
#include <string>

#include "som/client/client.h"

namespace {

constexpr std::chrono::milliseconds kScoreTimeout(250);

struct Order {
  double amount = 0;
  double items = 0;
  double seconds_on_page = 0;
};

std::string ClassifyOrder(const som::client::Client& client, const Order& order) {
  // Named values are matched to the model's features in any order.
  const std::array<std::string, 3> features = {"amount", "items", "seconds_on_page"};
  const std::array values = {order.amount, order.items, order.seconds_on_page};
  som::v1::ScoreRequest request;
  request.set_model("orders");
  request.set_explain(1);

  const auto response = client.Score(request, {.values = values, .features = features});
  if (!response.ok()) {
    std::println(stderr, "checkout: {}", response.status().ToString());
    return "accept (unscored)";
  }
  // A row that fails to score is also flagged as an anomaly, with an empty explanation.
  if (!response->is_anomaly(0)) return "accept";
  const auto& top_features = response->explanations(0).features();
  return top_features.empty() ? "review"
                              : std::format("review (unusual {})", top_features[0].feature());
}

}  // namespace

int main() {
  auto options = som::client::Options::FromEnvironment();
  options.timeout = kScoreTimeout;
  const auto client = som::client::Client::Create(options);
  if (!client.ok()) {
    std::println(stderr, "checkout: {}", client.status().ToString());
    return 1;
  }
  for (std::string line; std::getline(std::cin, line);) {
    Order order;
    std::istringstream fields(line);
    fields >> order.amount >> order.items >> order.seconds_on_page;
    std::cout << (fields ? ClassifyOrder(*client, order) : "reject (unreadable)") << '\n'
              << std::flush;
  }
}
