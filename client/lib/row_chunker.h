#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "som/client/rows.h"
#include "som/v1/rows.pb.h"

namespace som::client {

inline constexpr std::size_t kChunkBytes = std::size_t{1} << 20;

// Validates a table and splits it into messages of about kChunkBytes.
class RowChunker {
 public:
  // `response_bytes_per_row` limits the rows per chunk so that responses also fit in kChunkBytes.
  static absl::StatusOr<RowChunker> Create(const Rows& rows,
                                           std::size_t response_bytes_per_row = 0);

  std::size_t chunk_count() const { return first_rows_.size(); }
  std::size_t first_row(std::size_t chunk_index) const {
    return chunk_index < chunk_count() ? first_rows_[chunk_index] : row_count_;
  }

  void CopyChunk(std::size_t chunk_index, v1::Rows& message) const;
  void CopyAllRows(v1::Rows& message) const { CopyRows(0, row_count_, message); }

 private:
  absl::Status ValidateColumns() const;
  void SplitIntoChunks(std::size_t number_bytes_per_row, std::size_t response_bytes_per_row);
  void CopyRows(std::size_t start_row, std::size_t row_count, v1::Rows& message) const;

  Rows rows_;
  std::size_t row_count_ = 0;
  std::vector<std::size_t> first_rows_;  // Per chunk.
};

}  // namespace som::client
