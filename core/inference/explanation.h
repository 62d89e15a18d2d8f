#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/inference/feature_contributions.h"
#include "core/model/model.h"

namespace som {

// The features that account for a row's score. Both lists are sorted by descending `fraction`.
struct Explanation {
  // The row compared with its BMU, or with the mean of normal rows if the BMU is an outlier.
  std::vector<FeatureContribution> features;
  // Whether the BMU's isolation penalty is the main cause of the score.
  bool is_isolated_cell = false;
  // If `is_isolated_cell`: the BMU compared with the mean of normal rows.
  std::vector<FeatureContribution> cell_features;
};

// Explains the scores of a calibrated model, which must outlive the explainer.
class Explainer {
 public:
  struct Row {
    const RowBatch& batch;
    std::span<const std::size_t> column_indices;  // Per feature: its column in `batch`.
    std::size_t index = 0;                        // In `batch`.
    MatchedRow match;
    bool is_anomaly = false;
  };

  // Each list of an Explanation holds at most `max_features` entries.
  Explainer(const Model& model, ScoreMethod method, std::size_t max_features);

  Explanation ExplainRow(const Row& row) const;

 private:
  std::vector<FeatureContribution> CompareWithCell(const MatchedRow& row,
                                                   std::vector<float>& expected) const;
  void ExpectNoSentinels(std::span<float> expected) const;
  bool IsIsolationMainCause(const Row& row) const;
  bool ShouldCompareWithMean(const Row& row) const;
  bool IsPenaltyDominant(const Row& row, double distance_factor) const;

  const Model& model_;
  ScoreMethod method_;
  std::size_t max_features_;
  double median_distance_;
  double baseline_penalty_;
  std::vector<float> means_;
};

}  // namespace som
