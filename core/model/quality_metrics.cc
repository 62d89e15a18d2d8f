#include "core/model/quality_metrics.h"

#include <algorithm>
#include <numeric>

namespace som {

void QualityMetrics::AllReduce(const Communicator& communicator) {
  communicator.AllReduceSum(hits_);
  communicator.AllReduceSum(distance_sums_);
  communicator.AllReduceScalars(topographic_error_weight_);
}

double QualityMetrics::total_weight() const {
  return std::accumulate(hits_.begin(), hits_.end(), 0.0);
}

std::vector<float> QualityMetrics::ComputeCellErrors() const {
  std::vector<float> errors(hits_.size());
  std::ranges::transform(distance_sums_, hits_, errors.begin(), [](double sum, double hits) {
    return hits > 0 ? static_cast<float>(sum / hits) : 0.0F;
  });
  return errors;
}

double QualityMetrics::ComputeQuantizationError() const {
  return std::accumulate(distance_sums_.begin(), distance_sums_.end(), 0.0) / total_weight();
}

double QualityMetrics::ComputeEmptyCellFraction() const {
  return static_cast<double>(std::ranges::count(hits_, 0.0)) / static_cast<double>(hits_.size());
}

}  // namespace som
