#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/table/buffered_reader.h"
#include "client/table/table.h"

namespace som::client {

// Whether `text` starts like JSON, valid or not, rather than like a text table.
bool StartsWithJson(std::string_view text);

// Reads one JSON object per line. A value's column is named by its path, such as geo.country or
// embedding.0. `reader` must yield UTF-8, starting after the lines that `format` skips.
//
// Unless `options.is_streaming`, a first pass finds the columns of all lines. A streaming table has
// the columns of its first lines and those that `options` names.
absl::StatusOr<std::unique_ptr<Table>> OpenJsonLinesTable(BufferedReader reader,
                                                          const TableFormat& format,
                                                          const TableReadOptions& options);

}  // namespace som::client
