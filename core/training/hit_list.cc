#include "core/training/hit_list.h"

#include <cmath>

#include "core/model/quality_metrics.h"

namespace som {
namespace {

// Decayed hits below this are set to 0. It is far below the minimum row weight and far above the
// subnormal range of float.
constexpr double kMinHits = 1e-15;

}  // namespace

void HitList::AccumulateHits(double decay_factor, Model& model) const {
  QualityMetrics metrics(model.grid);
  for (std::size_t row = 0; row < size(); ++row) {
    metrics.AddRow({&bmus[row], 1}, distances[row], weights[row]);
  }
  const std::vector<float> errors = metrics.ComputeCellErrors();
  for (std::size_t cell = 0; cell < errors.size(); ++cell) {
    double& hits = model.hits[cell];
    hits = decay_factor * hits + metrics.hits()[cell];
    if (hits < kMinHits) hits = 0;
    model.cell_errors[cell] =
        hits > 0 ? std::lerp(model.cell_errors[cell], errors[cell], metrics.hits()[cell] / hits)
                 : 0;
  }
}

}  // namespace som
