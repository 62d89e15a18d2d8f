#include "core/model/training_config.h"

#include <cmath>
#include <utility>

namespace som {

double Schedule::GetValueAt(double progress) const {
  if (start == end || progress == 0) return start;
  if (progress >= 1 && decay != Decay::kConstant) return end;
  switch (decay) {
    case Decay::kLinear:
      return std::lerp(start, end, progress);
    case Decay::kExponential:
      return start * std::pow(end / start, progress);
    case Decay::kInverse:
      return start / (1 + (start / end - 1) * progress);
    case Decay::kConstant:
      return start;
  }
  std::unreachable();
}

}  // namespace som
