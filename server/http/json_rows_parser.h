#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/features/row_batch.h"
#include "server/handlers/handler_context.h"
#include "server/http/json_reader.h"
#include "som/v1/rows.pb.h"

namespace som::server {

// Parses JSON rows that are either all arrays or all objects keyed by feature name. Strings become
// `text_columns`, whatever the feature's type.
class JsonRowsParser {
 public:
  // The arguments must outlive this object. `features` are the model's feature names; other object
  // keys are ignored. `context.memory` must cover one double per JSON value, and grows for the
  // rest.
  JsonRowsParser(const HandlerContext& context, std::span<const std::string> features,
                 v1::Rows& rows)
      : context_(context), features_(features), rows_(rows) {}

  absl::Status AddRow(JsonValue row);
  // Appends a column name for array rows.
  absl::Status AddFeatureName(JsonValue name);
  // Returns an error for each object whose keys do not match the features, in row order. Such a row
  // has only missing values, so the handler fails and counts it.
  absl::StatusOr<std::vector<RowError>> Finish() &&;

 private:
  struct Member {
    std::string_view key;
    JsonValue value;
    std::optional<RowValue> parsed_value;
  };

  absl::Status AddArrayRow(JsonValue row);
  absl::Status AddObjectRow(JsonValue row);
  absl::Status AddFailedRow();
  absl::Status AddText(std::size_t column, std::string_view text);
  absl::Status PadTextColumn(v1::TextColumn& text_column);
  void MatchKeys();
  absl::Status ChargeMemory(std::size_t bytes);

  const HandlerContext& context_;
  std::span<const std::string> features_;
  v1::Rows& rows_;
  std::size_t row_count_ = 0;
  bool rows_are_objects_ = false;
  std::vector<Member> members_;  // Members of the current object row.

  // Cached from the last MatchKeys() call.
  std::vector<std::string> keys_;
  std::vector<std::size_t> key_indices_;  // Index in `keys_` of each feature.
  std::string key_error_;                 // Empty if every feature has a key.

  std::map<std::size_t, v1::TextColumn> text_columns_;  // By column. Value 0 is the empty string.
  std::vector<RowError> errors_;
  std::size_t unreserved_bytes_ = 0;
};

}  // namespace som::server
