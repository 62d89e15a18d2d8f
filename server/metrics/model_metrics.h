#pragma once

namespace som::server {

class PrometheusWriter;
class Registry;

// Adds each model's version, row, alarm and drift metrics to `writer`, and its hits aggregated into
// at most `regions_per_axis` x `regions_per_axis` map regions. All values are read from `registry`,
// so a deleted model leaves no stale series.
void CollectModelMetrics(const Registry& registry, int regions_per_axis, PrometheusWriter& writer);

}  // namespace som::server
