#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/table/buffered_reader.h"
#include "client/table/table.h"

namespace som::client {

// `reader` must yield UTF-8, starting after the lines that `format` skips.
absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(BufferedReader reader,
                                                     const TableFormat& format,
                                                     const TableReadOptions& options);

}  // namespace som::client
