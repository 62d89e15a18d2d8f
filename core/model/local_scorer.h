#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/base/matrix.h"
#include "core/features/feature_permutation.h"
#include "core/model/calibration.h"
#include "core/model/matched_row.h"

namespace som {

// Every scored row is checked against each implication.
inline constexpr std::size_t kMaxImplicationCount = 512;

// Two indicator dimensions: every training row with the first had the second too.
struct Implication {
  std::uint32_t premise = 0;
  std::uint32_t conclusion = 0;

  bool operator==(const Implication&) const = default;
};

// Scores the residual `row - BMU` against the variance of the training rows near that cell, and
// adds the cell's isolation. proto/som/v1/stored_scoring.proto has the formula.
struct LocalScorer {
  // The lengths of a residual in two metrics.
  struct Norms {
    double diagonal = 0;  // In the BMU's own variance per dimension.
    double regional = 0;  // In the covariance of the BMU's region, which includes correlations.
  };

  Matrix inverse_stddevs;  // Per cell and dimension.
  // Per region, a square matrix over the features' own dimensions. Empty if there are too many.
  Matrix whitening;
  std::vector<std::uint32_t> regions;  // Per cell.
  std::vector<float> penalties;        // Per cell; the same as the combined scorer's.
  float diagonal_weight = 1;
  float regional_weight = 1;
  float isolation_weight = 1;
  std::vector<Implication> implications;
  Calibration calibration;

  // A missing value adds nothing to either norm.
  Norms ComputeNorms(const MatchedRow& row) const;
  // Returns the first implication that `row` violates, or null.
  const Implication* FindViolation(std::span<const float> row) const;
  double ComputeScore(const MatchedRow& row) const;

  // `permutation` covers all dimensions.
  void Permute(FeaturePermutation permutation);

  absl::Status Validate(std::size_t cell_count, std::size_t feature_count,
                        std::size_t dimension_count) const;

  bool operator==(const LocalScorer&) const = default;

 private:
  std::span<const float> GetWhitening(std::size_t bmu) const;
  Norms ComputeNormsWithMissingValues(const MatchedRow& row) const;
};

}  // namespace som
