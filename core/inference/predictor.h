#pragma once

#include "absl/status/statusor.h"
#include "core/features/row_batch.h"
#include "core/inference/bmu_lookup.h"
#include "core/inference/score.h"
#include "core/model/model.h"
#include "core/search/index.h"

namespace som {

// Answers lookups and scores from one model version. It needs no server and keeps no state between
// calls. Thread-safe; large batches are parallelized on the calling thread's oneTBB arena.
//
//   SOM_ASSIGN_OR_RETURN(Model model, DecodeModel(file_contents));
//   const Predictor predictor(std::move(model));
//   SOM_ASSIGN_OR_RETURN(const Scores scores, predictor.ScoreRows({.values = row, .width = 3}));
class Predictor {
 public:
  // `model` must pass ValidateModel.
  explicit Predictor(Model model);

  const Model& model() const { return model_; }

  // These fail for invalid options or a malformed batch. An unusable row is reported in the result.
  absl::StatusOr<BmuResults> FindBmus(const RowBatch& rows,
                                      const LookupOptions& options = {}) const;
  absl::StatusOr<Scores> ScoreRows(const RowBatch& rows, const ScoreOptions& options = {}) const;

  // For rows that `model().encoder()` has encoded. `options` must be valid.
  BmuResults FindBmus(const EncodedRows& rows, const LookupOptions& options = {}) const;

 private:
  Model model_;
  Index index_;  // Points into the heap storage of `model_.cells`, which a move preserves.
};

}  // namespace som
