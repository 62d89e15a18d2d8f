#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/table/column_selection.h"
#include "client/table/table.h"
#include "som/client/rows.h"

namespace som::client {

// A FILE argument and the options for reading it.
struct TableArguments {
  std::string path;
  TableFormat format;
  ColumnRoles roles;

  // Whether `path` is standard input and not a regular file, so that the input may be unbounded.
  bool IsStdinPipe() const;
};

enum class InvalidRowPolicy { kAbort, kReportPerRow };

// Adapts the selected columns of a table to RowSource. Reports excluded columns on standard error,
// and prefixes error messages with the path.
class TableSource final : public RowSource {
 public:
  // If `features` is empty, selects all columns that are usable for training.
  static absl::StatusOr<TableSource> Open(TableArguments arguments, FeatureList features,
                                          InvalidRowPolicy invalid_row_policy);

  const Table& table() const { return *table_; }
  const ColumnMapping& column_mapping() const { return column_mapping_; }
  // The error of the first invalid row that Next returned, or empty if there was none.
  const std::string& first_row_error() const { return first_row_error_; }

  // Replaces `batch` with the rows for about one request message, at most `max_rows`.
  absl::Status ReadBatch(TableBatch& batch, std::size_t max_rows = SIZE_MAX);

  absl::StatusOr<Rows> Next() override;
  bool Rewind() override;

 private:
  TableSource(TableArguments arguments, FeatureList features, InvalidRowPolicy invalid_row_policy);
  absl::Status OpenTable();
  absl::Status LoadNextBatch();
  std::string GetDisplayName() const;

  TableArguments arguments_;
  FeatureList features_;
  InvalidRowPolicy invalid_row_policy_;
  bool is_regular_file_;
  std::unique_ptr<Table> table_;
  ColumnMapping column_mapping_;
  TableBatch batch_;
  std::uint64_t returned_row_count_ = 0;
  std::string first_row_error_;
  // Declared last, so that it is destroyed before the members that it uses.
  std::future<absl::StatusOr<TableBatch>> prefetched_batch_;
};

// Returns the row count for about one request message, given `values_per_row`.
std::size_t ComputeRowsPerBatch(std::size_t values_per_row);

// Returns a view of `batch`. If `features` is empty, the server matches columns by position.
Rows ToRows(const TableBatch& batch, std::span<const std::string> features);

}  // namespace som::client
