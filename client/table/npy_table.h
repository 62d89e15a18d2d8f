#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/table/buffered_reader.h"
#include "client/table/table.h"

namespace som::client {

inline constexpr std::string_view kNpySignature = "\x93NUMPY";

// A 1-D array is read as one column, or as one row if its length equals the size of
// `options.model_features`.
absl::StatusOr<std::unique_ptr<Table>> OpenNpyTable(BufferedReader reader,
                                                    const TableReadOptions& options);

}  // namespace som::client
