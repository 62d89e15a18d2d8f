#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <print>
#include <random>
#include <string>
#include <string_view>

namespace som {

// A seeded random generator and text mutator. Deterministic for a given SOM_FUZZ_SEED (default 0).
class Fuzzer {
 public:
  // Returns a value in [0, bound).
  std::size_t NextUniform(std::size_t bound) { return random_() % bound; }
  bool OneIn(std::size_t n) { return NextUniform(n) == 0; }
  const auto& PickElement(const auto& items) { return items[NextUniform(std::size(items))]; }

  // Returns a value in [1, 16], skewed low so that most of an input stays valid.
  std::size_t NextMutationCount() { return 1 + NextUniform(1U << NextUniform(5)); }

  // Applies random mutations to `text`, some of which insert substrings of `splice_source`.
  std::string MutateText(std::string text, std::string_view splice_source) {
    for (std::size_t mutation_count = NextMutationCount(); mutation_count > 0 && !text.empty();
         --mutation_count) {
      ApplyMutation(text, splice_source);
    }
    return text;
  }

  // Calls `run_iteration` `iteration_count` times, or for SOM_FUZZ_SECONDS if that is set.
  // `run_iteration` returns whether its input was accepted. The test fails unless both outcomes
  // occur, so that both the success and the error paths are covered.
  void Run(std::string_view input_kind, std::size_t iteration_count, auto run_iteration) {
    const std::chrono::seconds duration(GetEnvInteger("SOM_FUZZ_SECONDS"));
    const auto deadline = std::chrono::steady_clock::now() + duration;
    std::size_t attempt_count = 0;
    std::size_t accepted_count = 0;
    while (!testing::Test::HasFailure() &&
           (duration.count() == 0 ? attempt_count < iteration_count
                                  : std::chrono::steady_clock::now() < deadline)) {
      ++attempt_count;
      if (run_iteration()) ++accepted_count;
    }
    std::println("{}: tried {} inputs from seed {}, and {} were accepted", input_kind,
                 attempt_count, seed_, accepted_count);
    EXPECT_GT(accepted_count, 0);
    EXPECT_LT(accepted_count, attempt_count);
  }

 private:
  static std::size_t GetEnvInteger(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? 0 : std::stoul(value);
  }

  void ApplyMutation(std::string& text, std::string_view splice_source) {
    constexpr std::string_view kSyntaxCharacters = ",;\t \"\r\n#.-+e0129'()=%ab";
    constexpr std::array kBoundaryNumbers = {
        "0",     "-1",     "65536", "2147483648",           "nan",
        "1e308", "1e-320", "3e38",  "18446744073709551615", "inf"};
    const std::size_t index = NextUniform(text.size());
    switch (NextUniform(7)) {
      case 0:
        text[index] = static_cast<char>(random_());
        break;
      case 1:
        text[index] = PickElement(kSyntaxCharacters);
        break;
      case 2:
        text.insert(index, 1, PickElement(kSyntaxCharacters));
        break;
      case 3:
        text.erase(index, 1 + NextUniform(1U << NextUniform(7)));
        break;
      case 4:
        splice_source.remove_prefix(NextUniform(splice_source.size() + 1));
        text.insert(index, splice_source.substr(0, NextUniform(16)));
        break;
      case 5: {
        const std::size_t end_index =
            std::min(text.find_first_not_of("0123456789.", index), text.size());
        text.replace(index, end_index - index, PickElement(kBoundaryNumbers));
        break;
      }
      default:
        text += text.substr(index, 1024);
    }
  }

  std::size_t seed_ = GetEnvInteger("SOM_FUZZ_SEED");
  std::mt19937_64 random_{seed_};
};

}  // namespace som
