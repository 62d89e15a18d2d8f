#include "server/rpc/request_limits.h"

namespace som::server {

absl::Status RequestLimits::CheckColumnCount(std::size_t count) const {
  return som::CheckColumnCount(count, max_features);
}

absl::Status RequestLimits::CheckCellCount(std::size_t count) const {
  return CheckLimit(count, "cells", max_cells, "--max-cells");
}

absl::Status RequestLimits::CheckRowCount(std::size_t count) const {
  return CheckLimit(count, "rows", max_rows, "--max-rows");
}

}  // namespace som::server
