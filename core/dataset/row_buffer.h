#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/dataset/dataset.h"
#include "core/features/row_batch.h"

namespace som {

// Counts the rows skipped for one reason, and stores the first few as examples.
struct SkippedRows {
  std::size_t count = 0;
  std::vector<std::string> examples;

  void AddRow(std::string example);
  // Merges the counts and examples of all ranks. Collective.
  void AllReduce(const Communicator& communicator);
  // Example: "2 rows were skipped because of <reason> (row 3; row 9)".
  std::string FormatWarning(std::string_view reason) const;
};

// Appends rows to a Dataset, keeping weights and labels aligned with the rows.
class RowBuffer {
 public:
  Dataset& dataset() { return dataset_; }
  std::size_t size_bytes() const;

  // Allocates `row_count` uninitialized rows after the committed rows.
  void ReserveRows(std::size_t row_count, std::size_t column_count);
  // The first uncommitted row.
  std::span<float> next_row() { return dataset_.rows[committed_row_count_]; }
  // Commits the next `row_count` rows, with the weights and labels of `source` from `first_row` on.
  void CommitRows(const RowBatch& source, std::size_t first_row, std::size_t row_count);
  // Releases the uncommitted rows. Fails if there are more than kMaxLabels distinct labels.
  absl::Status ShrinkToFit();
  // Renumbers the labels so that label indices are equal on all ranks. Collective.
  void SynchronizeLabels(const Communicator& communicator);

 private:
  std::int32_t InternLabel(std::string_view name);

  Dataset dataset_;
  std::size_t committed_row_count_ = 0;
  absl::flat_hash_map<std::string, std::int32_t> label_index_by_name_;
};

// Retains the columns at `column_indices`, in that order, in the rows, scaler and feature weights.
// Rows that are already encoded keep their `indicator_count` last dimensions too.
void ProjectColumns(std::span<const std::size_t> column_indices, std::size_t indicator_count,
                    Dataset& dataset);

// Retains the rows for which `predicate` returns true. `predicate` may modify its row.
void FilterRows(absl::FunctionRef<bool(std::span<float>)> predicate, Dataset& dataset);

}  // namespace som
