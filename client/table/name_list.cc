#include "client/table/name_list.h"

#include <cstddef>
#include <format>
#include <ranges>

#include "core/util/text.h"

namespace som::client {

std::vector<std::string> SplitNameList(std::string_view list, const ColumnIndex& columns) {
  if (columns.HasColumn(list)) return {std::string(list)};
  return std::views::split(list, ',') | std::ranges::to<std::vector<std::string>>();
}

std::string FormatNameList(std::span<const std::string> names) {
  constexpr std::size_t kMaxListedNames = 20;
  std::string list;
  for (const std::string& name : names | std::views::take(kMaxListedNames)) {
    list += (list.empty() ? "" : ", ") + QuoteExcerpt(name);
  }
  if (names.size() > kMaxListedNames) {
    list += std::format(" and {} more", names.size() - kMaxListedNames);
  }
  return list;
}

}  // namespace som::client
