#pragma once

#include <cstddef>
#include <cstdint>

namespace som {

// SplitMix64 generator. Unlike the <random> distributions, it produces the same sequence for a seed
// with every compiler and standard library.
class Random {
 public:
  // Generators with the same `seed` and different `stream` values are independent.
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : state_(MixBits(MixBits(seed + kIncrement) + stream)) {}

  // Uniform in [0, 1).
  double NextDouble() {
    return static_cast<double>(MixBits(state_ += kIncrement) >> 11U) * 0x1p-53;
  }
  // Uniform in [0, `count`).
  std::size_t NextIndex(std::size_t count) {
    return static_cast<std::size_t>(NextDouble() * static_cast<double>(count));
  }

 private:
  static constexpr std::uint64_t kIncrement = 0x9E3779B97F4A7C15;

  static std::uint64_t MixBits(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31U);
  }

  std::uint64_t state_;
};

}  // namespace som
