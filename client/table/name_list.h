#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/util/column_index.h"

// Lists of column names, as the user types and reads them.
namespace som::client {

// Splits a comma-separated list: "a,b" is two names, unless one of `columns` is named "a,b".
std::vector<std::string> SplitNameList(std::string_view list, const ColumnIndex& columns = {});

// Returns text such as `"a", "b" and 3 more`.
std::string FormatNameList(std::span<const std::string> names);

}  // namespace som::client
