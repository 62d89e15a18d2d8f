#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "core/features/row_batch.h"
#include "core/inference/bmu_lookup.h"
#include "core/inference/failed_rows.h"
#include "core/model/model.h"

namespace som {

// Selects the rows of a stream that are valid for updating a model, and counts the failed ones.
class RowValidator {
 public:
  // Validates and encodes the next batch. The caller must then call AcceptRow() on each row, in
  // order.
  absl::StatusOr<EncodedRows> ValidateAndEncode(const Model& model, const RowBatch& rows) const;

  // Returns whether row `row` of `bmus` is usable, and records an error otherwise.
  bool AcceptRow(const BmuResults& bmus, std::size_t row);

  const FailedRows& failed_rows() const { return failed_rows_; }

 private:
  std::uint64_t row_count_ = 0;
  FailedRows failed_rows_;
};

}  // namespace som
