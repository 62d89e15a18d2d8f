#include "server/metrics/model_metrics.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <ranges>
#include <string>
#include <vector>

#include "core/monitoring/drift.h"
#include "server/metrics/prometheus_writer.h"
#include "server/registry/model_runtime_state.h"
#include "server/registry/registry.h"

namespace som::server {
namespace {

void CollectRowCounters(const PrometheusWriter::Label& model_label, const ModelCounters& counters,
                        PrometheusWriter& writer) {
  constexpr PrometheusWriter::Family kRowsFamily = {
      "somd_rows_total", "Rows processed by inference calls, over all versions."};
  writer.AddCounter(kRowsFamily, {model_label, {"lookup", "bmu"}}, counters.bmu_row_count);
  writer.AddCounter(kRowsFamily, {model_label, {"lookup", "score"}}, counters.scored_row_count);
  writer.AddCounter({"somd_failed_rows_total", "Rows that failed with a row error."}, {model_label},
                    counters.failed_row_count);
  writer.AddCounter({"somd_live_rows_total", "Scored rows, excluding failed and uncounted rows."},
                    {model_label}, counters.monitored_row_count);
  writer.AddCounter({"somd_alarms_total", "Live rows that were flagged as anomalies."},
                    {model_label}, counters.alarm_count);
  writer.AddCounter(
      {"somd_expected_alarms_total", "Expected number of alarms if all live rows were normal."},
      {model_label}, counters.expected_alarm_count);
}

void CollectDriftMetrics(const PrometheusWriter::Label& model_label, const ModelHandle& handle,
                         PrometheusWriter& writer) {
  const absl::StatusOr<DriftReport> drift = MeasureDrift(handle->model(), *handle.drift_window());
  if (!drift.ok()) return;  // An uncalibrated codebook cannot score rows.
  writer.AddGauge(
      {"somd_drift_size", "Drift of recent rows from the training rows; the threshold is 1."},
      {model_label}, drift->magnitude);
  writer.AddGauge({"somd_drift_window_rows", "Number of rows in the drift window."}, {model_label},
                  drift->row_count);
}

// Sums the per-cell `values` over blocks of `grid`. Each cell of `regions` represents one block.
std::vector<double> SumByRegion(const Grid& grid, const Grid& regions, const auto& values) {
  std::vector<double> sums(regions.cell_count());
  for (const auto [cell, value] : std::views::enumerate(values)) {
    const auto x = cell % grid.width * regions.width / grid.width;
    const auto y = cell / grid.width * regions.height / grid.height;
    sums[y * regions.width + x] += value;
  }
  return sums;
}

// The `map` label separates the hits of servers whose codebooks derive from different training
// runs.
void CollectHitMetrics(const PrometheusWriter::Label& model_label, const ModelHandle& handle,
                       int regions_per_axis, PrometheusWriter& writer) {
  const std::vector<std::uint64_t> hits = handle.drift_window()->GetTotalHits();
  if (hits.empty()) return;
  const Grid& grid = handle->model().grid;
  const Grid regions{.width = std::min(regions_per_axis, grid.width),
                     .height = std::min(regions_per_axis, grid.height)};
  const std::vector<double> live_hits = SumByRegion(grid, regions, hits);
  const std::vector<double> training_hits = SumByRegion(grid, regions, handle->model().hits);
  const double total_training_hits = std::ranges::fold_left(training_hits, 0.0, std::plus());
  for (std::size_t region = 0; region < live_hits.size(); ++region) {
    const PrometheusWriter::Labels labels = {
        model_label,
        {"map", std::to_string(handle->metadata().root_version)},
        {"x", std::to_string(region % regions.width)},
        {"y", std::to_string(region / regions.width)}};
    writer.AddCounter({"somd_live_hits_total", "Live rows of the served version, by map region."},
                      labels, live_hits[region]);
    writer.AddGauge({"somd_training_hits_ratio", "Fraction of the training hits in a map region."},
                    labels, training_hits[region] / total_training_hits);
  }
}

}  // namespace

void CollectModelMetrics(const Registry& registry, int regions_per_axis, PrometheusWriter& writer) {
  writer.AddGauge({"somd_store_problems", "Errors reading the data directory; see `som list`."}, {},
                  registry.GetLoadErrors().size());
  for (const ModelHandle& handle : registry.ListModels()) {
    const PrometheusWriter::Label model_label = {"model", handle->name()};
    writer.AddGauge(
        {"somd_served_version", "Served version number, or 0 if all versions are staged."},
        {model_label}, handle.is_served ? handle->number() : 0);
    CollectRowCounters(model_label, handle.runtime_state->counters(), writer);
    if (!handle.is_served) continue;
    CollectDriftMetrics(model_label, handle, writer);
    CollectHitMetrics(model_label, handle, regions_per_axis, writer);
  }
}

}  // namespace som::server
