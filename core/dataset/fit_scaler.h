#pragma once

#include "absl/status/status.h"
#include "core/base/metric.h"
#include "core/dataset/dataset.h"
#include "core/features/scaler.h"

namespace som {

// Fits the factors and shifts of `dataset.scaler`, whose origins and gains are already set.
// `dataset.rows` must be transformed but not yet scaled. Collective.
absl::Status FitScaler(Scaling scaling, Metric metric, double contamination, Dataset& dataset);

}  // namespace som
