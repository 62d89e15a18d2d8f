#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/inference/score.h"
#include "core/model/model.h"
#include "core/monitoring/drift_window.h"

namespace som::server {

// Usage counters of one model, across all versions, since this process first loaded it. All
// counters are monotonic, so they can be summed across servers. Thread-safe.
struct ModelCounters {
  std::atomic<std::uint64_t> bmu_row_count;
  std::atomic<std::uint64_t> scored_row_count;
  std::atomic<std::uint64_t> failed_row_count;  // Included in the two counts above.

  // These cover only scored rows that did not fail and were not sent with `uncounted` set.
  std::atomic<std::uint64_t> monitored_row_count;
  std::atomic<std::uint64_t> alarm_count;
  std::atomic<double> expected_alarm_count;  // Sum of the rows' false-alarm rates.
};

// All mutable state of one model name: its counters, and the drift window of its served map.
//
// A state belongs to one map. Serving another map makes a successor instead of clearing the window,
// so requests in flight still add to a window that fits their version, and a commit that fails
// leaves the current state intact. Thread-safe.
class ModelRuntimeState {
 public:
  struct ScoreSource {
    bool is_counted;  // The request did not set `uncounted`.
    bool is_served;   // The request used the served version.
  };

  ModelRuntimeState() = default;
  // Makes a successor, which shares the counters of `predecessor` and has an empty drift window.
  ModelRuntimeState(const ModelRuntimeState& predecessor, std::size_t window_row_count)
      : counters_(predecessor.counters_), drift_window_(window_row_count) {}

  void RecordLookup(std::size_t row_count, std::size_t failed_row_count);
  // `model` produced `scores`. They enter the drift window only if they are counted and served.
  void RecordScores(const Model& model, const Scores& scores, ScoreSource source);

  const ModelCounters& counters() const { return *counters_; }
  const DriftWindow& drift_window() const { return drift_window_; }

 private:
  std::shared_ptr<ModelCounters> counters_ = std::make_shared<ModelCounters>();
  DriftWindow drift_window_;
};

}  // namespace som::server
