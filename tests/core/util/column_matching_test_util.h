#pragma once

#include <gtest/gtest.h>
#include <simdjson.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace som {

struct ColumnMatchingCase {
  std::string description;
  std::string name;
  std::vector<std::string> columns;
  std::vector<std::size_t> expected_matches;
};

// Reads the cases that every implementation of column matching must pass.
inline std::vector<ColumnMatchingCase> LoadColumnMatchingCases() {
  simdjson::dom::parser parser;
  const simdjson::dom::array entries =
      parser.load(SOMD_TESTS_DIRECTORY "/testdata/column_matching.json");
  std::vector<ColumnMatchingCase> cases;
  for (const simdjson::dom::element entry : entries) {
    ColumnMatchingCase& test_case = cases.emplace_back();
    test_case.description = entry["case"].get_string().value();
    test_case.name = entry["name"].get_string().value();
    for (const std::string_view column : entry["columns"]) test_case.columns.emplace_back(column);
    for (const std::uint64_t index : entry["matches"]) test_case.expected_matches.push_back(index);
  }
  EXPECT_FALSE(cases.empty());
  return cases;
}

}  // namespace som
