#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <span>
#include <vector>

#include "core/base/matrix.h"
#include "core/inference/score.h"
#include "core/model/model.h"

namespace som {

// Aggregates over the rows in a DriftWindow.
struct WindowSums {
  struct Feature {
    double present_count = 0;
    double sum = 0;  // In the scaled space.
    // With each value clamped to kClampStddevs of the mean, so that a few outliers do not indicate
    // drift.
    double clamped_sum = 0;
    float min_value = std::numeric_limits<float>::infinity();
    float max_value = -std::numeric_limits<float>::infinity();

    void Merge(const Feature& other);
  };

  std::uint64_t row_count = 0;
  std::uint64_t full_row_count = 0;  // Minimum `row_count` of a window that has filled.
  std::uint64_t alarm_count = 0;
  double expected_alarm_count = 0;
  std::vector<double> hits;  // Per cell.
  std::vector<Feature> features;
};

// A sliding window over the most recently scored rows of one map. Shared by all versions with the
// same grid and scaler, i.e. those derived from one another by learning or recalibration.
// Thread-safe.
class DriftWindow {
 public:
  static constexpr std::size_t kDefaultCapacity = 3'000;
  static constexpr std::size_t kMinCapacity = 1'000;
  static constexpr std::size_t kMaxCapacity = 100'000'000;

  // Holds up to `capacity` rows, at 4 bytes each, and evicts them in blocks of `capacity` / 20.
  explicit DriftWindow(std::size_t capacity = kDefaultCapacity);
  ~DriftWindow();

  // `model` must be calibrated.
  void AddRows(const Model& model, const Scores& scores);
  WindowSums ComputeSums(const Model& model) const;
  // Returns the hits per cell since construction, including evicted rows. Empty before the first
  // AddRows() call.
  std::vector<std::uint64_t> GetTotalHits() const;

 private:
  class Block;

  Block& GetWritableBlock(const Model& model);

  std::size_t block_capacity_;
  mutable std::mutex mutex_;
  std::vector<Block> blocks_;  // Oldest first.
  std::vector<std::uint64_t> total_hits_;
};

}  // namespace som
