#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/model/model.h"

namespace som {

// The assignments of new rows to a map's cells.
struct HitList {
  std::vector<std::int32_t> bmus;
  std::vector<float> distances;
  std::vector<float> weights;  // Each is > 0.

  std::size_t size() const { return bmus.size(); }

  void AddHit(std::int32_t bmu, double distance, double weight) {
    bmus.push_back(bmu);
    distances.push_back(static_cast<float>(distance));
    weights.push_back(static_cast<float>(weight));
  }

  // Multiplies `model.hits` by `decay_factor`, then adds these rows to the hits and cell errors.
  void AccumulateHits(double decay_factor, Model& model) const;
};

}  // namespace som
