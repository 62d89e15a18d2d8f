#include "core/inference/row_validator.h"

#include <algorithm>

#include "core/util/status.h"

namespace som {
namespace {

// A row farther than this from every cell is invalid data and would dominate any mean.
constexpr double kMaxDistance = 1e15;

}  // namespace

absl::StatusOr<EncodedRows> RowValidator::ValidateAndEncode(const Model& model,
                                                            const RowBatch& rows) const {
  SOM_RETURN_IF_ERROR(ValidateRowBatch(rows, row_count_));
  return model.encoder().EncodeRows(rows);
}

bool RowValidator::AcceptRow(const BmuResults& bmus, std::size_t row) {
  const std::uint64_t stream_index = row_count_++;
  if (bmus.distances[row] <= kMaxDistance) return true;
  const auto error = std::ranges::lower_bound(bmus.errors, row, {}, &RowError::row);
  const bool has_error = error != bmus.errors.end() && error->row == row;
  failed_rows_.AddError(stream_index, has_error
                                          ? error->message
                                          : "a value is too large: the BMU distance exceeds 1e15");
  return false;
}

}  // namespace som
