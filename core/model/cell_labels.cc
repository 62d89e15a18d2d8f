#include "core/model/cell_labels.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/row_sampling.h"
#include "core/search/index.h"

namespace som {
namespace {

// Total weight by (cell, label).
using VoteMap = absl::flat_hash_map<std::pair<std::int32_t, std::int32_t>, double>;

void AllReduceVotes(const Communicator& communicator, VoteMap& votes) {
  struct Vote {
    std::int32_t cell = 0;
    std::int32_t label = 0;
    double weight = 0;
  };
  std::vector<Vote> local_votes;
  local_votes.reserve(votes.size());
  for (const auto& [key, weight] : votes) local_votes.push_back({key.first, key.second, weight});
  std::vector<std::vector<Vote>> remote_votes = communicator.AllGather(local_votes);
  remote_votes[communicator.rank()].clear();
  for (const Vote& vote : remote_votes | std::views::join)
    votes[{vote.cell, vote.label}] += vote.weight;
}

// Returns each cell's nearest labeled cell, which for a labeled cell is itself.
std::vector<std::int32_t> FindSourceCells(const Matrix& cells, Metric metric,
                                          std::span<const std::int32_t> majority_labels) {
  std::vector<std::uint32_t> labeled_cells;
  std::vector<std::uint32_t> unlabeled_cells;
  for (std::uint32_t cell = 0; cell < majority_labels.size(); ++cell) {
    (majority_labels[cell] == kNoLabel ? unlabeled_cells : labeled_cells).push_back(cell);
  }
  std::vector<std::int32_t> source_cells(majority_labels.size());
  std::ranges::iota(source_cells, 0);
  if (unlabeled_cells.empty()) return source_cells;
  const Matrix candidates = GatherRows(cells, labeled_cells);
  const SearchResult nearest =
      Index(candidates, metric).Search(cells, {.row_indices = unlabeled_cells});
  for (std::size_t i = 0; i < unlabeled_cells.size(); ++i) {
    source_cells[unlabeled_cells[i]] = static_cast<std::int32_t>(labeled_cells[nearest.cells[i]]);
  }
  return source_cells;
}

}  // namespace

CellLabels LabelCells(const Matrix& cells, Metric metric, std::span<const std::string> names,
                      std::span<const std::int32_t> row_labels, std::span<const std::int32_t> bmus,
                      std::span<const float> weights, const Communicator& communicator) {
  VoteMap votes;
  std::vector<double> labeled_weights(cells.row_count());
  for (std::size_t row = 0; row < row_labels.size(); ++row) {
    if (row_labels[row] == kNoLabel) continue;
    const double weight = weights.empty() ? 1 : weights[row];
    votes[{bmus[row], row_labels[row]}] += weight;
    labeled_weights[bmus[row]] += weight;
  }
  AllReduceVotes(communicator, votes);
  communicator.AllReduceSum(labeled_weights);
  if (votes.empty()) return {};

  CellLabels labels{.names = {names.begin(), names.end()},
                    .majority_labels = std::vector(cells.row_count(), kNoLabel),
                    .majority_fractions = std::vector<float>(cells.row_count())};
  std::ranges::sort(labels.names);
  std::vector<double> max_vote_weights(cells.row_count());
  for (const auto& [key, weight] : votes) {
    const auto [cell, name_index] = key;
    const auto label = static_cast<std::int32_t>(
        std::ranges::lower_bound(labels.names, names[name_index]) - labels.names.begin());
    if (weight > max_vote_weights[cell] ||
        (weight == max_vote_weights[cell] && label < labels.majority_labels[cell])) {
      max_vote_weights[cell] = weight;
      labels.majority_labels[cell] = label;
      labels.majority_fractions[cell] = static_cast<float>(weight / labeled_weights[cell]);
    }
  }
  labels.source_cells = FindSourceCells(cells, metric, labels.majority_labels);
  return labels;
}

}  // namespace som
