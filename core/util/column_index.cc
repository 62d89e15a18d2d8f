#include "core/util/column_index.h"

#include "absl/strings/ascii.h"
#include "core/util/text.h"

namespace som {
namespace {

std::string NormalizeColumnName(std::string_view name) {
  if (name.starts_with('\'')) name.remove_prefix(1);
  return absl::AsciiStrToLower(std::string(TrimWhitespace(name)));
}

}  // namespace

ColumnIndex::ColumnIndex(std::span<const std::string> names) {
  for (const std::string& name : names) AddColumn(name);
}

void ColumnIndex::AddColumn(std::string_view name) {
  indices_by_name_[std::string(name)].push_back(column_count_);
  indices_by_normalized_name_[NormalizeColumnName(name)].push_back(column_count_++);
}

std::span<const std::size_t> ColumnIndex::FindColumns(std::string_view name) const {
  if (const auto match = indices_by_name_.find(std::string(name));
      match != indices_by_name_.end()) {
    return match->second;
  }
  const auto match = indices_by_normalized_name_.find(NormalizeColumnName(name));
  if (match == indices_by_normalized_name_.end()) return {};
  return match->second;
}

}  // namespace som
