#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/features/feature_schema.h"
#include "core/model/local_scorer.h"

namespace som {

// Finds the categories that always occur with one category of another feature, such as a city and
// its country. A distance is insensitive to a new combination, since each of the two values is
// common.
class ImplicationMiner {
 public:
  // `rows` are encoded, with no missing values. The arguments must outlive the miner. Collective.
  ImplicationMiner(const FeatureSchema& schema, const Matrix& rows,
                   const Communicator& communicator);

  // Returns the implications in the rows of all ranks, without `excluded_rows`. Collective.
  std::vector<Implication> FindImplications(std::span<const std::uint32_t> excluded_rows) const;

 private:
  // Per indicator and feature: the sums of the powers 1 and 2 of the feature's dimension that is
  // set with it. They are additive, and that dimension is constant if and only if its variance
  // is 0.
  std::vector<double> SumPartners(std::span<const std::uint32_t> row_indices) const;

  const FeatureSchema& schema_;
  const Communicator& communicator_;
  std::size_t feature_count_ = 0;  // Categorical features only.
  std::size_t dimension_count_;
  std::vector<std::uint32_t> set_dimensions_;  // Per row and categorical feature.
  std::vector<double> total_sums_;
};

}  // namespace som
