#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/features/row_batch.h"
#include "inference/inference.pb.h"
#include "server/handlers/backend.h"
#include "server/util/memory_budget.h"

namespace som::server {

// The name of the input tensor that holds all columns.
inline constexpr const char* kTableInputName = "rows";

// Returns whether a column tensor with `datatype` holds numbers.
bool IsNumericDatatype(std::string_view datatype);

// Decodes the inputs of one inference request: either the table tensor, or one tensor per column.
class TensorDecoder {
 public:
  // The arguments must outlive the decoder.
  TensorDecoder(Backend& backend, const inference::ModelInferRequest& request)
      : backend_(backend),
        request_(request),
        memory_(backend.memory, ReservationPriority::kServing) {}

  // Call once. The result points into the request and this decoder.
  absl::StatusOr<RowBatch> DecodeRows();

 private:
  absl::StatusOr<RowBatch> DecodeTable();
  absl::StatusOr<RowBatch> DecodeColumns();
  absl::Status AllocateRows(std::size_t row_count, std::size_t width);
  void CopyElements(int input_index, std::size_t first_column, std::size_t column_count);
  RowBatch GetRows() const;

  Backend& backend_;
  const inference::ModelInferRequest& request_;
  MemoryReservation memory_;  // Covers the members below, which a numeric table does not use.
  std::size_t row_count_ = 0;
  std::size_t width_ = 0;
  std::vector<double> numbers_;
  std::vector<std::string> column_names_;
  std::vector<std::string_view> texts_;  // In column-major order.
  std::vector<TextColumn> text_columns_;
};

}  // namespace som::server
