#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/dataset/category_counter.h"
#include "core/dataset/dataset.h"
#include "core/dataset/training_options.h"
#include "core/features/row_batch.h"

namespace som {

struct Vocabulary {
  std::vector<std::string> categories;  // As in FeatureEncoding.
  double coverage = 0;  // The fraction of the present values that are in `categories`.
};

// The categorical columns of a training table, from the choice of types to their vocabularies.
class CategoricalColumns {
 public:
  // The only function that determines column types: by `options`, else by the served version, else
  // by whether `first_rows` has text in the column. `names` has one entry per column.
  static absl::StatusOr<CategoricalColumns> Create(const TrainingOptions& options,
                                                   std::span<const std::string> names,
                                                   const RowBatch& first_rows);

  bool HasColumn(std::size_t column) const { return counters_.contains(column); }
  std::size_t size_bytes() const;
  // Estimates the sum of the vocabulary sizes. An identifier column's contribution is negligible.
  std::size_t EstimateCategoryCount() const;

  // Returns `rows` with numbers only: each category is counted and replaced by its hash. The result
  // is valid until the next call. `format_location` names a row and column whose text is not
  // numeric.
  absl::StatusOr<RowBatch> ReplaceText(
      const RowBatch& rows,
      absl::FunctionRef<std::string(std::size_t, std::size_t)> format_location);

  // Returns each column's vocabulary: its most frequent values among those that occur twice or
  // more. Replaces the hashes in `dataset.rows` as FeatureEncoder expects. Collective.
  std::map<std::size_t, Vocabulary> FitVocabularies(Dataset& dataset) const;

 private:
  std::size_t GetMaxVocabularySize() const;

  std::map<std::size_t, CategoryCounter> counters_;  // By column.
  std::vector<double> numbers_;
};

}  // namespace som
