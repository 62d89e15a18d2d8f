#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/model/neighbourhood.h"

namespace som {

enum class Algorithm : std::uint8_t { kBatch, kOnline, kCompetitive };
enum class Decay : std::uint8_t { kLinear, kExponential, kInverse, kConstant };
enum class RowOrder : std::uint8_t { kRandom, kSequential };
enum class Initialization : std::uint8_t {
  kPrincipalPlane,
  kSampledRows,
  kRandomValues,
  kInitialCodebook,
  kModel
};

inline constexpr std::uint32_t kDefaultEpochCount = 12;

struct Schedule {
  double start = 0;
  double end = 0;
  Decay decay = Decay::kConstant;

  // `progress` is in [0, 1]; the value is constant beyond 1.
  double GetValueAt(double progress) const;
};

// The training parameters, with all defaults resolved.
struct TrainingConfig {
  Algorithm algorithm = Algorithm::kBatch;
  std::uint32_t epoch_count = 0;
  std::uint64_t step_count = 0;  // Total over all epochs; 0 in batch training.
  NeighbourhoodShape neighbourhood = NeighbourhoodShape::kGaussian;
  Schedule sigma;          // 0 in competitive training.
  Schedule learning_rate;  // 0 in batch training.
  RowOrder row_order = RowOrder::kRandom;
  Initialization initialization = Initialization::kPrincipalPlane;
  std::uint64_t seed = 0;
  std::optional<double> min_improvement;
  bool use_all_rows = false;

  // The number of epochs that the schedules span. With early stopping they finish early and then
  // hold their end values, because the error plateaus while sigma is still large.
  std::uint32_t scheduled_epoch_count() const {
    return min_improvement ? std::min(epoch_count, kDefaultEpochCount) : epoch_count;
  }
};

// The state at the end of an epoch.
struct EpochSummary {
  double sigma = 0;
  double learning_rate = 0;
  double quantization_error = 0;
};

}  // namespace som
