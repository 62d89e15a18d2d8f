#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace som::client {

// The text of one column of Rows. Where a row's text is empty, its value is the number in
// `Rows::values`.
struct TextColumn {
  std::size_t column = 0;               // The zero-based column index.
  std::span<const std::string> values;  // One per row, in UTF-8.
};

// A non-owning view of a table in original units. `values` is row-major; NaN marks a missing value.
struct Rows {
  std::variant<std::span<const float>, std::span<const double>> values;
  std::size_t width = 0;  // Default: features.size(), or values.size() if `features` is empty.
  std::span<const std::string> features;  // Column names; if empty, matches by position.
  std::span<const double> weights;        // One per row, or empty.
  std::span<const std::string> labels;    // One per row, or empty.
  // In any order. A text column counts in `width`, and has entries in `values`, normally NaN.
  std::vector<TextColumn> text_columns;
};

// Produces a table in batches, so that it need not fit in memory.
class RowSource {
 public:
  virtual ~RowSource() = default;

  // Returns the next batch, valid until the next call, or empty `values` at the end. An error
  // cancels the RPC that is reading this source.
  virtual absl::StatusOr<Rows> Next() = 0;

  // Restarts from the first row, so that a failed upload can be retried. Returns false if
  // unsupported.
  virtual bool Rewind() { return false; }
};

// A RowSource over an in-memory table.
class MemorySource final : public RowSource {
 public:
  explicit MemorySource(Rows rows) : rows_(std::move(rows)) {}

  absl::StatusOr<Rows> Next() override { return std::exchange(consumed_, true) ? Rows() : rows_; }
  bool Rewind() override {
    consumed_ = false;
    return true;
  }

 private:
  Rows rows_;
  bool consumed_ = false;
};

}  // namespace som::client
