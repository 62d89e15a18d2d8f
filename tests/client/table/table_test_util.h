#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <format>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "client/table/column_selection.h"
#include "client/table/table.h"
#include "core/util/status.h"
#include "tests/core/util/file_test_util.h"

namespace som::client {

struct ReadConfig {
  TableFormat format;
  ColumnRoles roles;
  std::vector<std::string> model_features;       // Empty for training.
  std::vector<std::size_t> categorical_indices;  // Into `model_features`.
};

template <typename Items>
std::string JoinWithSpaces(const Items& items) {
  std::string text;
  for (const auto& item : items) text += std::format("{}{}", text.empty() ? "" : " ", item);
  return text;
}

// Formats the values of the only row of `batch`, with text in angle brackets.
inline std::string FormatRowValues(const TableBatch& batch) {
  std::vector<std::string> fields;
  std::visit(
      [&](const auto& values) {
        for (const auto value : values) fields.push_back(std::format("{}", value));
      },
      batch.values);
  for (const auto& [index, values] : batch.text_features) {
    EXPECT_EQ(fields[index], "nan");
    fields[index] = std::format("<{}>", values.front());
  }
  return JoinWithSpaces(fields);
}

inline absl::StatusOr<std::string> ReadAndFormatTable(const std::string& path,
                                                      const ReadConfig& config) {
  const bool is_inference = !config.model_features.empty();
  SOM_ASSIGN_OR_RETURN(const auto table,
                       Table::Open(path, config.format,
                                   {.model_features = config.model_features,
                                    .is_streaming = is_inference,
                                    .expected_columns = config.roles.passthrough}));
  SOM_ASSIGN_OR_RETURN(ColumnMapping mapping,
                       is_inference
                           ? SelectModelColumns(*table, config.roles,
                                                {config.model_features, config.categorical_indices})
                           : SelectTrainingColumns(*table, config.roles));
  mapping.selection.allow_invalid_rows = is_inference;
  std::string text = JoinWithSpaces(mapping.feature_names);
  for (TableBatch batch;;) {
    SOM_RETURN_IF_ERROR(table->ReadBatch(mapping.selection, 1, batch));
    if (batch.row_count == 0) return text;
    text += " | " + (batch.invalid_rows.empty() ? FormatRowValues(batch)
                                                : batch.invalid_rows.front().message);
    if (!batch.weights.empty()) text += " *" + JoinWithSpaces(batch.weights);
    if (!batch.labels.empty()) text += " =" + JoinWithSpaces(batch.labels);
    if (!batch.passthrough_fields.empty()) text += " +" + JoinWithSpaces(batch.passthrough_fields);
  }
}

// Parses `content` and returns "names | row | row", or "error: " and the message. Each row has its
// values, then *weight, =label and +passthrough fields.
inline std::string ParseTable(std::string_view content, const ReadConfig& config = {}) {
  const TemporaryFile file(content);
  const absl::StatusOr<std::string> text = ReadAndFormatTable(file.path(), config);
  return text.ok() ? *text : "error: " + GetMessage(text.status());
}

inline std::string RepeatText(std::string_view text, int repeat_count) {
  std::string result;
  for (int i = 0; i < repeat_count; ++i) result += text;
  return result;
}

inline testing::AssertionResult IsErrorContaining(const std::string& result,
                                                  std::string_view expected_error) {
  return testing::AssertionResult(result.starts_with("error: ") && result.contains(expected_error))
         << result;
}

}  // namespace som::client
