#include "core/training/calibration_set.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/row_sampling.h"
#include "core/search/index.h"

namespace som {
namespace {

// Holding out a fold leaves the cells with fewer rows, which raises the scores. That matters in a
// small table, where many folds are also cheap.
constexpr std::size_t kMinFoldCount = 4;
constexpr std::size_t kMaxFoldCount = 16;
constexpr std::size_t kRowsTimesFolds = 16'000;
// Consecutive rows form blocks, which are assigned to folds round-robin.
constexpr std::size_t kMinBlockCount = 32;
constexpr std::size_t kMaxBlockRowCount = 256;

// Fewer distinct rows than this are the states of a discrete system.
constexpr std::size_t kMinContinuousRowCount = 30;
// A row that starts more than this fraction of the runs of equal rows is a recurring state (e.g.
// idle), not a copy.
constexpr double kMaxCopyFraction = 0.02;

// Bounds the cost of imputation by the number of incomplete rows.
constexpr std::size_t kDonorsPerRow = 8;

std::uint64_t HashValues(std::span<const float> values) {
  const std::span bytes = std::as_bytes(values);
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

// Returns whether half of the numeric features distinguish at least 90% of `distinct_rows`. Equal
// rows then result from sample-and-hold or resampling, and later rows will not equal them.
bool AreContinuous(const FeatureSchema& schema, const Matrix& rows,
                   std::span<const std::uint32_t> distinct_rows) {
  // A single numeric feature cannot be split, so it requires 5 times as many distinct rows.
  const std::size_t numeric_count =
      schema.features.size() -
      std::ranges::count(schema.encodings, true, &FeatureEncoding::is_categorical);
  if (distinct_rows.size() < kMinContinuousRowCount * (numeric_count > 1 ? 1 : 5)) return false;
  std::vector<float> values;
  for (const std::size_t parity : {0, 1}) {
    absl::flat_hash_set<std::uint64_t> hashes;
    for (const std::uint32_t row : distinct_rows) {
      values.clear();
      for (std::size_t i = parity; i < schema.features.size(); i += 2) {
        if (!schema.is_categorical(i)) values.push_back(rows[row][i]);
      }
      hashes.insert(HashValues(values));
    }
    if (10 * hashes.size() >= 9 * distinct_rows.size()) return true;
  }
  return false;
}

// Returns the hashes of the rows that have copies among `row_indices`.
absl::flat_hash_set<std::uint64_t> FindCopiedRows(const FeatureSchema& schema, const Matrix& rows,
                                                  std::span<const std::uint32_t> row_indices) {
  struct Occurrences {
    std::uint32_t row_count = 0;
    std::uint32_t run_count = 0;
  };
  absl::flat_hash_map<std::uint64_t, Occurrences> occurrences_by_hash(row_indices.size());
  std::vector<std::uint32_t> distinct_rows;
  double total_run_count = 0;
  for (std::uint64_t previous_hash = 0; const std::uint32_t row : row_indices) {
    const std::uint64_t hash = HashValues(rows[row]);
    Occurrences& occurrences = occurrences_by_hash[hash];
    if (occurrences.row_count++ == 0) distinct_rows.push_back(row);
    if (hash == std::exchange(previous_hash, hash)) continue;
    ++occurrences.run_count;
    ++total_run_count;
  }
  absl::flat_hash_set<std::uint64_t> hashes;
  // Rare copies cannot move a threshold.
  if (100 * distinct_rows.size() > 99 * row_indices.size() ||
      !AreContinuous(schema, rows, distinct_rows))
    return hashes;
  for (const auto& [hash, occurrences] : occurrences_by_hash) {
    if (occurrences.row_count > 1 &&
        occurrences.run_count <= std::max(1.0, kMaxCopyFraction * total_run_count))
      hashes.insert(hash);
  }
  return hashes;
}

int CountMissingValues(std::span<const float> row) {
  int count = 0;
  for (const float value : row) count += std::isnan(value) ? 1 : 0;
  return count;
}

// Returns the factor that undoes the inflation of a cosine row's values by normalizing over fewer
// dimensions.
float ComputeFullWidthFactor(Metric metric, std::span<const float> row) {
  if (metric != Metric::kCosine) return 1;
  return std::sqrt(1 -
                   static_cast<float>(CountMissingValues(row)) / static_cast<float>(row.size()));
}

std::vector<bool> FindRecurringRows(const Matrix& rows) {
  std::vector<bool> is_recurring(rows.row_count());
  absl::flat_hash_map<std::uint64_t, std::uint32_t> first_by_hash(rows.row_count());
  for (std::uint32_t row = 0; row < rows.row_count(); ++row) {
    const auto [first, is_new] = first_by_hash.try_emplace(HashValues(rows[row]), row);
    if (!is_new) is_recurring[row] = is_recurring[first->second] = true;
  }
  return is_recurring;
}

// Hot-deck imputation. A value used in the BMU search is biased toward that BMU, and a missing
// value was not used. Each donor is therefore masked like some incomplete row, matched again, and
// supplies its masked values to that cell.
void ImputeMissingValues(const Model& model, CalibrationSet& set) {
  std::vector<std::uint32_t> incomplete_rows;
  for (std::uint32_t row = 0; row < set.size(); ++row) {
    if (CountMissingValues(set.rows[row]) > 0) incomplete_rows.push_back(row);
  }
  if (incomplete_rows.empty()) return;

  const std::size_t width = set.rows.width();
  const std::size_t donor_count = std::min(set.size(), kDonorsPerRow * incomplete_rows.size());
  Matrix masked_rows(donor_count, width);
  Matrix donations(donor_count, width);
  for (std::size_t donor = 0; donor < donor_count; ++donor) {
    const std::span<const float> row = set.rows[donor * set.size() / donor_count];
    const std::span<const float> mask =
        set.rows[incomplete_rows[(donor + 1) % incomplete_rows.size()]];
    const float factor = ComputeFullWidthFactor(model.metric, row);
    for (std::size_t i = 0; i < width; ++i) {
      masked_rows[donor][i] = std::isnan(mask[i]) ? mask[i] : row[i];
      donations[donor][i] =
          std::isnan(mask[i]) ? factor * row[i] : std::numeric_limits<float>::quiet_NaN();
    }
    if (!model.encoder().NormalizeRow(masked_rows[donor]))
      std::ranges::copy(row, masked_rows[donor].begin());
  }
  const std::vector<std::int32_t> donor_bmus =
      Index(model.cells, model.metric).Search(masked_rows).cells;

  Matrix latest_values = model.cells;
  const auto donate = [&](std::size_t donor) {
    for (auto [latest, value] :
         std::views::zip(latest_values[donor_bmus[donor]], donations[donor])) {
      if (!std::isnan(value)) latest = value;
    }
  };
  for (std::size_t donor = 0; donor < donor_count; ++donor) donate(donor);
  // Repeating the donors between the recipients varies the imputed values.
  for (std::size_t donor = 0; const auto [i, row] : std::views::enumerate(incomplete_rows)) {
    for (; donor * incomplete_rows.size() < i * donor_count; ++donor) donate(donor);
    FillMissingValues(model.metric, latest_values[set.bmus[row]], set.rows[row]);
  }
}

}  // namespace

std::vector<std::uint32_t> CalibrationSet::ListFold(std::size_t fold) const {
  std::vector<std::uint32_t> indices;
  for (std::uint32_t i = 0; i < size(); ++i) {
    if (source_folds[source_indices[i]] == fold) indices.push_back(i);
  }
  return indices;
}

std::size_t ComputeCalibrationRowCount(std::size_t dimension_count, double false_alarm_rate) {
  // A covariance requires rows in proportion to its dimensions, up to a limit on the value count.
  const std::size_t max_row_count = std::min(std::clamp(128 * dimension_count, 8192UZ, 16'384UZ),
                                             std::max((1UZ << 21U) / dimension_count, 1024UZ));
  // Scales with 1 / `false_alarm_rate` to keep the row count above the threshold constant.
  return static_cast<std::size_t>(static_cast<double>(max_row_count) *
                                  std::clamp(0.01 / false_alarm_rate, 1.0, 16.0));
}

CalibrationSet BuildCalibrationSet(const Model& model, const MatchedRows& source) {
  const ShardRange range = source.communicator.ComputeShardRange(source.rows.row_count());
  const std::vector<std::uint32_t> sampled_rows = SampleStratifiedIndices(
      std::min(range.total,
               ComputeCalibrationRowCount(source.rows.width(), model.scoring.false_alarm_rate)),
      range);
  const absl::flat_hash_set<std::uint64_t> copied_rows =
      FindCopiedRows(model.schema, source.rows, sampled_rows);

  CalibrationSet set{.fold_count = std::min(range.total, std::clamp(kRowsTimesFolds / range.total,
                                                                    kMinFoldCount, kMaxFoldCount)),
                     .source_folds = std::vector<std::uint8_t>(source.rows.row_count())};
  const std::size_t block_row_count = std::clamp<std::size_t>(
      range.total / std::max(kMinBlockCount, 4 * set.fold_count), 1, kMaxBlockRowCount);
  const auto get_copy_hash = [&](std::size_t row) -> std::uint64_t {
    const std::uint64_t hash = copied_rows.empty() ? 0 : HashValues(source.rows[row]);
    return hash != 0 && copied_rows.contains(hash) ? hash : 0;
  };
  for (std::uint32_t row = 0; row < set.source_folds.size(); ++row) {
    const std::uint64_t hash = get_copy_hash(row);
    set.source_folds[row] = hash != 0 ? hash % set.fold_count
                                      : static_cast<std::uint32_t>(range.first + row) /
                                            static_cast<std::uint32_t>(block_row_count) %
                                            static_cast<std::uint32_t>(set.fold_count);
  }

  absl::flat_hash_map<std::uint64_t, std::size_t> index_by_hash;
  double total_weight = 0;
  for (const std::uint32_t row : sampled_rows) {
    const std::uint64_t hash = get_copy_hash(row);
    const std::size_t index =
        hash != 0 ? index_by_hash.try_emplace(hash, set.size()).first->second : set.size();
    if (index == set.size()) {
      set.source_indices.push_back(row);
      set.bmus.push_back(source.bmus[row]);
      set.weights.emplace_back();
    }
    set.weights[index] += static_cast<float>(source.weight(row));
    total_weight += source.weight(row);
  }
  source.communicator.AllReduceScalars(total_weight);
  const double weight_factor = std::reduce(model.hits.begin(), model.hits.end()) / total_weight;
  for (float& weight : set.weights) weight = static_cast<float>(weight * weight_factor);
  set.rows = GatherRows(source.rows, set.source_indices);
  set.is_recurring = FindRecurringRows(set.rows);
  ImputeMissingValues(model, set);
  return set;
}

}  // namespace som
