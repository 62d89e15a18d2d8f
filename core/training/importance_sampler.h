#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/matrix.h"
#include "core/base/random.h"
#include "core/dataset/dataset.h"
#include "core/training/batch_update.h"

namespace som {

// The rows sampled for one epoch, with two weightings.
struct EpochSample {
  RowSample unbiased_sample;  // Its weighted means are unbiased estimates over all rows.
  // Overweights distant rows, so that the map covers them during the ordering phase.
  RowSample biased_sample;
};

// Samples rows with a probability that increases with their distance from the mean. Distant rows
// are rare but can dominate the error, and a uniform sample would often miss them. All ranks
// generate the same draws, and each retains those that select its local rows.
class ImportanceSampler {
 public:
  // `dataset` and `mean` must outlive the sampler.
  ImportanceSampler(const Dataset& dataset, const Matrix& mean, std::uint64_t seed)
      : dataset_(dataset), mean_(mean), random_(seed, 2) {}

  // Draws about `target_row_count` rows, or selects all rows if sampling would save little. The
  // result is valid until the next call.
  EpochSample DrawSample(double target_row_count);

 private:
  void BuildSamplingTable();

  const Dataset& dataset_;
  const Matrix& mean_;
  Random random_;
  // Per row: the relative sampling probability per unit of weight. The weighted mean is 1.
  std::vector<float> importances_;
  // Ascending row indices, each repeated in proportion to its sampling probability.
  std::vector<std::uint32_t> sampling_table_;
  ShardRange<std::size_t> table_range_;  // Range of `sampling_table_` in the table of all ranks.
  std::vector<std::uint32_t> row_indices_;
  std::vector<float> unbiased_weights_;
  std::vector<float> biased_weights_;
};

}  // namespace som
