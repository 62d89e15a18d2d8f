#include "core/training/cross_validation.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>
#include <span>

#include "core/base/parallel.h"
#include "core/base/row_sampling.h"
#include "core/inference/bmu_lookup.h"
#include "core/search/index.h"
#include "core/training/incremental_update.h"
#include "core/training/local_scorer_builder.h"

namespace som {
namespace {

// A cell that retains less than this fraction of its weight would not exist without the fold.
constexpr double kMinRemainingWeight = 1.0 / 3;

// Returns the multiple of a row's weight that cancels its displacement of its BMU. A converged cell
// is moved by the row itself, and again by the nearby rows that are then assigned to it. An online
// map's cells move only partway to their rows' means.
double GetDisplacementFactor(Algorithm algorithm) {
  return algorithm == Algorithm::kOnline ? 0.7 : 1.4;
}

// The cells that the other folds alone would have produced.
struct FoldCodebook {
  Matrix cells;
  std::vector<std::uint32_t> cell_indices;  // Per row of `cells`: its index in the model.
};

FoldCodebook SubtractFold(const Model& model, const MatchedRows& source, const CalibrationSet& set,
                          std::size_t fold) {
  const double displacement_factor = GetDisplacementFactor(model.training.config.algorithm);
  std::vector<std::uint32_t> row_indices;
  std::vector<std::int32_t> bmus;
  std::vector<float> negated_weights;
  std::vector<double> surplus_hits(model.hits.size());
  for (std::uint32_t row = 0; row < set.source_folds.size(); ++row) {
    if (set.source_folds[row] != fold) continue;
    row_indices.push_back(row);
    bmus.push_back(source.bmus[row]);
    negated_weights.push_back(static_cast<float>(-displacement_factor * source.weight(row)));
    surplus_hits[source.bmus[row]] -= displacement_factor * source.weight(row);
  }
  source.communicator.AllReduceSum(surplus_hits);
  for (auto [surplus, hits] : std::views::zip(surplus_hits, model.hits))
    surplus += (1 - kMinRemainingWeight) * hits;
  FoldCodebook codebook{
      .cell_indices = FindPositiveIndices(
          ComputeSmoothedHits(model.grid, model.training.last_neighbourhood(), surplus_hits)
              .values())};
  codebook.cells =
      GatherRows(ComputeUpdatedCells(model, 1, source.rows, {row_indices, negated_weights}, bmus,
                                     source.communicator),
                 codebook.cell_indices);
  return codebook;
}

}  // namespace

HeldOutScores CrossValidate(const MatchedRows& source, const CalibrationSet& set,
                            bool has_trained_cells, Model& model) {
  ScoringParameters& scoring = model.scoring;
  std::optional<LocalScorerBuilder> builder;
  if (scoring.method == ScoreMethod::kLocal)
    scoring.local = builder.emplace(model, set, source.communicator).scorer();

  HeldOutScores scores{.distance = std::vector<float>(set.size()),
                       .combined = std::vector<float>(set.size()),
                       .local = std::vector<float>(builder ? set.size() : 0)};
  const auto update_max_scores = [&](std::size_t i, const MatchedRow& row,
                                     const std::optional<LocalScorer>& local) {
    const auto update_max_score = [](float& score, double value) {
      score = std::max(
          score, static_cast<float>(std::min<double>(value, std::numeric_limits<float>::max())));
    };
    update_max_score(scores.distance[i], DistanceScorer::ComputeScore(row));
    update_max_score(scores.combined[i], scoring.combined.ComputeScore(row));
    if (local) update_max_score(scores.local[i], local->ComputeScore(row));
  };
  const std::size_t cycles_per_row = 100 + 4 * model.cells.width();
  // A row that recurs will get the full model's score again, so that score is its lower bound.
  ParallelFor(set.size(), cycles_per_row, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      if (!set.is_recurring[i]) continue;
      const std::uint32_t row = set.source_indices[i];
      update_max_scores(i,
                        model.MatchRow(source.rows[row], source.bmus[row], source.distances[row]),
                        scoring.local);
    }
  });

  const PruningConfig pruning_config = {.quantization_radius =
                                            BuildIndex(model).pruning_config().quantization_radius};
  for (std::size_t fold = 0; fold < set.fold_count; ++fold) {
    const FoldCodebook codebook =
        has_trained_cells
            ? SubtractFold(model, source, set, fold)
            : FoldCodebook{model.cells,
                           {std::from_range,
                            std::views::iota(0U, static_cast<std::uint32_t>(model.hits.size()))}};
    const std::optional<LocalScorer> local =
        builder.transform([&](const auto& value) { return value.BuildWithoutFold(fold); });
    const std::vector<std::uint32_t> row_indices = set.ListFold(fold);
    if (row_indices.empty() || codebook.cell_indices.empty()) continue;
    const SearchResult matches = Index(codebook.cells, model.metric, pruning_config)
                                     .Search(set.rows, {.row_indices = row_indices});
    ParallelFor(row_indices.size(), cycles_per_row, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end; ++i) {
        update_max_scores(row_indices[i],
                          {.values = set.rows[row_indices[i]],
                           .cell = codebook.cells[matches.cells[i]],
                           .bmu = codebook.cell_indices[matches.cells[i]],
                           .distance = matches.distances[i],
                           .metric = model.metric},
                          local);
      }
    });
  }
  return scores;
}

}  // namespace som
