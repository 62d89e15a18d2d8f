#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "core/features/row_batch.h"
#include "core/inference/failed_rows.h"
#include "core/model/model.h"

namespace som {

// See proto/som/v1/monitoring.proto for the meanings, defaults and limits.
struct LearnOptions {
  std::optional<double> half_life_rows;
};

struct LearnCounts {
  std::uint64_t learned_row_count = 0;
  std::uint64_t held_back_row_count = 0;
  FailedRows failed_rows;
};

// Updates the cells, hits and calibration of a copy of a model from a stream of rows, in constant
// memory. The grid, scaler, schema and labels are unchanged. Not thread-safe.
class IncrementalLearner {
 public:
  static absl::StatusOr<IncrementalLearner> Create(const Model& model,
                                                   const LearnOptions& options = {});

  // Returns the peak memory of a learner for `model`: its cells and their variances, their index,
  // their sums and a snapshot.
  static std::size_t EstimateMemoryBytes(const Model& model) {
    return (model.scoring.local ? 8 : 6) * model.cells.values().size_bytes();
  }

  IncrementalLearner(IncrementalLearner&&) noexcept;
  IncrementalLearner& operator=(IncrementalLearner&&) noexcept;
  ~IncrementalLearner();

  // Invalid rows are counted and skipped. On error, none of `rows` has been learned.
  absl::Status AddRows(const RowBatch& rows, bool accept_flagged = false);

  const LearnCounts& counts() const;

  // Returns the model updated with all rows so far. AddRows may be called again afterward.
  Model TakeSnapshot();

 private:
  class State;
  explicit IncrementalLearner(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace som
