#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/matrix.h"
#include "core/base/random.h"
#include "core/features/row_batch.h"
#include "core/inference/predictor.h"
#include "core/inference/row_validator.h"
#include "core/model/model.h"
#include "core/model/quality_metrics.h"
#include "core/training/hit_list.h"

namespace som {

// Recomputes a model's hits and calibration from a stream of new rows, leaving its cells unchanged.
// The model may be uncalibrated. `predictor` must outlive the recalibrator.
class Recalibrator {
 public:
  static absl::StatusOr<Recalibrator> Create(const Predictor& predictor,
                                             const ScoringOptions& options);

  // Invalid rows are skipped and reported in the new model's warnings.
  absl::Status AddRows(const RowBatch& rows);

  // The memory used by the rows added so far.
  std::size_t size_bytes() const {
    return hits_.size() * kBytesPerRow + reservoir_.values().size_bytes();
  }

  // Fails if no valid row with a weight > 0 was added.
  absl::StatusOr<Model> BuildModel() const;

 private:
  static constexpr std::size_t kBytesPerRow = 24;

  Recalibrator(const Predictor& predictor, const ScoringOptions& options)
      : predictor_(&predictor),
        options_(options),
        reservoir_(0, predictor.model().cells.width()),
        quality_metrics_(predictor.model().grid) {}

  void AddToReservoir(std::span<const float> row);

  const Predictor* predictor_;
  ScoringOptions options_;
  HitList hits_;
  // A uniform sample of the added rows, for the calibration.
  Matrix reservoir_;
  std::vector<std::uint32_t> reservoir_indices_;  // Per row of `reservoir_`: its index in `hits_`.
  Random random_{0};
  QualityMetrics quality_metrics_;  // Computed only for an untrained codebook.
  RowValidator validator_;
};

}  // namespace som
