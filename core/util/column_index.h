#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace som {

// Finds columns by name. The server and the C++ client share this rule. The cases in
// tests/testdata/column_matching.json verify that the Python client implements it too.
class ColumnIndex {
 public:
  ColumnIndex() = default;
  explicit ColumnIndex(std::span<const std::string> names);

  void AddColumn(std::string_view name);

  // Returns the indices of the columns named exactly `name`. If there are none, ignores ASCII
  // letter case, surrounding whitespace and the leading apostrophe that escapes a spreadsheet
  // formula.
  std::span<const std::size_t> FindColumns(std::string_view name) const;
  bool HasColumn(std::string_view name) const { return !FindColumns(name).empty(); }

 private:
  std::unordered_map<std::string, std::vector<std::size_t>> indices_by_name_;
  std::unordered_map<std::string, std::vector<std::size_t>> indices_by_normalized_name_;
  std::size_t column_count_ = 0;
};

}  // namespace som
