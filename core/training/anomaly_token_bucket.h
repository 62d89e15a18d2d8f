#pragma once

#include <algorithm>

namespace som {

// Limits how many flagged rows count in the hits and the calibration; they never update cells. Some
// must count: normal rows are flagged too, and excluding them would lower the threshold at every
// update. Rows slightly past the threshold are therefore admitted at up to twice
// `false_alarm_rate`, and a burst of anomalies quickly empties the bucket.
class AnomalyTokenBucket {
 public:
  explicit AnomalyTokenBucket(double false_alarm_rate) : false_alarm_rate_(false_alarm_rate) {}

  // Call once per learned row.
  void Refill() {
    tokens_ = std::min(tokens_ + 2 * false_alarm_rate_ / (1 - false_alarm_rate_),
                       kBaseCapacity / (1 - false_alarm_rate_));
  }

  bool TryAcquire(double p_value) {
    if (p_value < false_alarm_rate_ * kMinPValueRatio || tokens_ < 1) return false;
    tokens_ -= 1;
    return true;
  }

 private:
  static constexpr double kMinPValueRatio = 1e-3;
  static constexpr double kBaseCapacity = 4;

  double false_alarm_rate_;
  double tokens_ = 1;
};

}  // namespace som
