#pragma once

#include <chrono>
#include <cstddef>

#include "absl/status/status.h"
#include "core/base/limits.h"

namespace som::server {

// Server-wide limits on requests. Each is set by a flag; see docs/operations.md.
struct RequestLimits {
  std::size_t max_features = kMaxFeatures;
  std::size_t max_cells = kMaxCells;
  std::size_t max_rows = kMaxRows;
  std::size_t max_message_bytes = std::size_t{64} << 20U;
  std::size_t max_calls = 4096;
  std::size_t max_streams = 1024;
  std::chrono::duration<double> idle_timeout = std::chrono::minutes(10);

  absl::Status CheckColumnCount(std::size_t count) const;
  absl::Status CheckCellCount(std::size_t count) const;
  absl::Status CheckRowCount(std::size_t count) const;
};

}  // namespace som::server
