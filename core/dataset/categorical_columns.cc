#include "core/dataset/categorical_columns.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "core/base/limits.h"
#include "core/features/column_reader.h"
#include "core/util/column_index.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som {
namespace {

// Candidates recounted exactly per vocabulary entry, because the counters are only lower bounds.
constexpr std::size_t kCandidatesPerCategory = 4;

absl::StatusOr<std::vector<std::size_t>> FindListedColumns(std::string_view option,
                                                           std::span<const std::string> list,
                                                           std::span<const std::string> names) {
  const std::set<std::string> unique_names(std::from_range, list);
  auto columns = FindColumnIndices(std::vector(std::from_range, unique_names), names);
  SOM_RETURN_IF_ERROR(AnnotateStatus(option, columns.status()));
  return columns;
}

absl::StatusOr<std::vector<bool>> InferCategoricalColumns(const TrainingOptions& options,
                                                          std::span<const std::string> names,
                                                          const RowBatch& first_rows) {
  std::vector<bool> is_categorical(names.size());
  for (const TextColumn& text : first_rows.text_columns) is_categorical[text.column] = true;
  if (const auto& served = options.served_schema) {
    const ColumnIndex index(names);
    for (const auto [feature, name] : std::views::enumerate(served->features)) {
      for (const std::size_t column : index.FindColumns(name))
        is_categorical[column] = served->is_categorical(feature);
    }
  }
  SOM_ASSIGN_OR_RETURN(
      const auto categorical,
      FindListedColumns("categorical_columns", options.categorical_columns, names));
  SOM_ASSIGN_OR_RETURN(const auto numeric,
                       FindListedColumns("numeric_columns", options.numeric_columns, names));
  for (const std::size_t column : categorical) is_categorical[column] = true;
  for (const std::size_t column : numeric) {
    if (std::ranges::contains(categorical, column)) {
      return InvalidArgumentErrorf("column {:?} is in both categorical_columns and numeric_columns",
                                   names[column]);
    }
    is_categorical[column] = false;
  }
  return is_categorical;
}

// Replaces each hash in `column` with the index of its text in `candidates`, or with their count.
// `candidates[0]` is the empty string. Returns the row count per index, over all ranks.
std::vector<double> IndexAndCountCandidates(std::span<const std::string> candidates,
                                            std::size_t column, Dataset& dataset) {
  absl::flat_hash_map<float, std::size_t> index_by_hash;
  for (std::size_t i = 1; i < candidates.size(); ++i)
    index_by_hash.try_emplace(HashCategory(candidates[i]), i);
  std::vector<double> counts(candidates.size() + 1);
  for (std::size_t row = 0; row < dataset.rows.row_count(); ++row) {
    float& value = dataset.rows[row][column];
    std::size_t index = 0;
    if (!std::isnan(value)) {
      const auto match = index_by_hash.find(value);
      index = match != index_by_hash.end() ? match->second : candidates.size();
    }
    counts[index] += std::max(dataset.weight(row), 1.0);
    value = static_cast<float>(index);
  }
  dataset.communicator->AllReduceSum(counts);
  return counts;
}

Vocabulary FitVocabulary(const CategoryCounter& counter, std::size_t column, std::size_t max_size,
                         Dataset& dataset) {
  std::vector<std::string> candidates = dataset.communicator->AllGatherFlat(
      counter.GetMostFrequent(kCandidatesPerCategory * max_size));
  candidates.emplace_back();
  std::ranges::sort(candidates);
  candidates.erase(std::ranges::unique(candidates).begin(), candidates.end());
  const std::vector<double> counts = IndexAndCountCandidates(candidates, column, dataset);

  std::vector<std::size_t> selected(std::from_range, std::views::iota(0UZ, candidates.size()));
  // A model file can hold only valid UTF-8.
  std::erase_if(selected, [&](std::size_t i) { return counts[i] < 2 || !IsUtf8(candidates[i]); });
  std::ranges::stable_sort(selected, std::greater(), [&](std::size_t i) { return counts[i]; });
  selected.resize(std::min(selected.size(), max_size));
  std::ranges::sort(selected);

  Vocabulary vocabulary;
  std::vector<float> new_indices(counts.size(), static_cast<float>(selected.size()));
  const double present_count = std::reduce(counts.begin() + 1, counts.end());
  for (const std::size_t i : selected) {
    new_indices[i] = static_cast<float>(vocabulary.categories.size());
    vocabulary.categories.push_back(candidates[i]);
    if (i > 0) vocabulary.coverage += counts[i] / present_count;
  }
  new_indices[0] = std::numeric_limits<float>::quiet_NaN();
  for (std::size_t row = 0; row < dataset.rows.row_count(); ++row) {
    float& value = dataset.rows[row][column];
    value = new_indices[static_cast<std::size_t>(value)];
  }
  return vocabulary;
}

}  // namespace

absl::StatusOr<CategoricalColumns> CategoricalColumns::Create(const TrainingOptions& options,
                                                              std::span<const std::string> names,
                                                              const RowBatch& first_rows) {
  SOM_ASSIGN_OR_RETURN(const std::vector<bool> is_categorical,
                       InferCategoricalColumns(options, names, first_rows));
  CategoricalColumns columns;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (is_categorical[column]) columns.counters_.try_emplace(column);
  }
  if (columns.counters_.size() > kMaxTotalCategories / 2) {
    return InvalidArgumentErrorf("there are {} categorical columns, and the limit is {}",
                                 columns.counters_.size(), kMaxTotalCategories / 2);
  }
  return columns;
}

std::size_t CategoricalColumns::size_bytes() const {
  std::size_t bytes = numbers_.size() * sizeof(double);
  for (const auto& [column, counter] : counters_) bytes += counter.size_bytes();
  return bytes;
}

std::size_t CategoricalColumns::EstimateCategoryCount() const {
  std::size_t count = 0;
  for (const auto& [column, counter] : counters_)
    count += std::min(counter.CountRepeatedValues() + 1, GetMaxVocabularySize());
  return count;
}

absl::StatusOr<RowBatch> CategoricalColumns::ReplaceText(
    const RowBatch& rows,
    absl::FunctionRef<std::string(std::size_t, std::size_t)> format_location) {
  if (counters_.empty() && rows.text_columns.empty()) return rows;
  std::visit([&](auto values) { numbers_.assign_range(values); }, rows.values);
  for (auto& [column, counter] : counters_) {
    ColumnReader reader(rows, column);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const std::string_view category = reader.ReadCategory(row);
      if (category.empty()) continue;
      counter.AddValue(category);
      numbers_[row * rows.width + column] = HashCategory(category);
    }
  }
  for (const TextColumn& text : rows.text_columns) {
    const ColumnReader reader(rows, text.column);
    for (std::size_t row = 0; row < rows.size() && !HasColumn(text.column); ++row) {
      const std::optional<double> number = reader.ReadNumber(row);
      if (!number) {
        return InvalidArgumentErrorf(
            "{}: the value is not a number; mark it as missing, or list the column in "
            "categorical_columns (som: --categorical)",
            format_location(row, text.column));
      }
      numbers_[row * rows.width + text.column] = *number;
    }
  }
  RowBatch numeric_rows = rows;
  numeric_rows.values = numbers_;
  numeric_rows.text_columns = {};
  return numeric_rows;
}

std::map<std::size_t, Vocabulary> CategoricalColumns::FitVocabularies(Dataset& dataset) const {
  std::map<std::size_t, Vocabulary> vocabularies;
  for (const auto& [column, counter] : counters_) {
    vocabularies[column] = FitVocabulary(counter, column, GetMaxVocabularySize(), dataset);
  }
  return vocabularies;
}

std::size_t CategoricalColumns::GetMaxVocabularySize() const {
  return std::min(kMaxCategories, kMaxTotalCategories / counters_.size());
}

}  // namespace som
