#include "server/http/json_rows_parser.h"

#include <algorithm>
#include <cstdint>
#include <format>
#include <limits>
#include <utility>

#include "core/features/feature_schema.h"
#include "core/io/proto_util.h"
#include "core/util/column_index.h"
#include "core/util/status.h"
#include "server/handlers/handler_util.h"
#include "server/util/sanitize_text.h"

namespace som::server {
namespace {

constexpr std::size_t kMaxPaddedValueCount = std::size_t{1} << 28U;

}  // namespace

absl::Status JsonRowsParser::AddRow(JsonValue row) {
  const JsonType type = row.type();
  if (row_count_ == 0) rows_are_objects_ = type == JsonType::object;
  if (type != (rows_are_objects_ ? JsonType::object : JsonType::array)) {
    const char* const expected =
        rows_are_objects_ ? "an object, like row 0" : "an array, like row 0";
    return MakeUnexpectedValueError(std::format("row {}", row_count_),
                                    row_count_ == 0 ? "an array or an object" : expected, row);
  }
  SOM_RETURN_IF_ERROR(rows_are_objects_ ? AddObjectRow(row) : AddArrayRow(row));
  ++row_count_;
  return absl::OkStatus();
}

absl::Status JsonRowsParser::AddArrayRow(JsonValue row) {
  std::size_t width = 0;
  for (JsonValue value : row.get_array()) {
    const std::optional<RowValue> parsed_value = ParseRowValue(value);
    if (!parsed_value) {
      return MakeUnexpectedValueError(std::format("row {}, column {}", row_count_, width),
                                      kExpectedRowValue, value);
    }
    rows_.add_doubles(parsed_value->number);
    if (!parsed_value->text.empty()) SOM_RETURN_IF_ERROR(AddText(width, parsed_value->text));
    ++width;
  }
  if (width == 0) return InvalidArgumentErrorf("row {} is empty", row_count_);
  if (row_count_ == 0) rows_.set_width(width);
  if (width == rows_.width()) return absl::OkStatus();
  return InvalidArgumentErrorf("row {} has {} value(s), but row 0 has {}", row_count_, width,
                               rows_.width());
}

absl::Status JsonRowsParser::AddObjectRow(JsonValue row) {
  const RequestLimits& limits = context_.backend.limits;
  members_.clear();
  SOM_RETURN_IF_ERROR(ForEachMember("rows", row, [&](std::string_view key, JsonValue value) {
    members_.emplace_back(key, value, ParseRowValue(value));
    return members_.size() <= limits.max_features ? absl::OkStatus()
                                                  : limits.CheckColumnCount(members_.size());
  }));
  if (row_count_ == 0 || !std::ranges::equal(members_, keys_, {}, &Member::key)) MatchKeys();
  if (!key_error_.empty()) return AddFailedRow();
  for (std::size_t column = 0; column < key_indices_.size(); ++column) {
    const auto& [key, value, parsed_value] = members_[key_indices_[column]];
    if (!parsed_value) {
      return MakeUnexpectedValueError(std::format("row {}, column {:?}", row_count_, key),
                                      kExpectedRowValue, value);
    }
    rows_.add_doubles(parsed_value->number);
    if (!parsed_value->text.empty()) SOM_RETURN_IF_ERROR(AddText(column, parsed_value->text));
  }
  return absl::OkStatus();
}

// An absent key may be a misspelling, so it is an error and not a missing value.
void JsonRowsParser::MatchKeys() {
  keys_.clear();
  for (const Member& member : members_) keys_.emplace_back(member.key);
  auto key_indices = FindColumnIndices(features_, keys_);
  if (key_indices.ok()) {
    key_indices_ = *std::move(key_indices);
    key_error_.clear();
    return;
  }
  const ColumnIndex keys(keys_);
  const auto absent_feature = std::ranges::find_if_not(
      features_, [&](const std::string& feature) { return keys.HasColumn(feature); });
  key_error_ = SanitizeText(
      absent_feature == features_.end()
          ? std::string(key_indices.status().message())
          : std::format("column {:?}: the row has no such key; use null for a missing value",
                        *absent_feature));
}

absl::Status JsonRowsParser::AddFailedRow() {
  // A short body can expand to more values than a repeated field can index.
  if (rows_.doubles_size() + features_.size() > kMaxPaddedValueCount) {
    return absl::ResourceExhaustedError(
        std::format("row {}: {}; too many rows lack keys", row_count_, key_error_));
  }
  SOM_RETURN_IF_ERROR(
      ChargeMemory(features_.size() * sizeof(double) + sizeof(RowError) + key_error_.size()));
  rows_.mutable_doubles()->Resize(rows_.doubles_size() + static_cast<int>(features_.size()),
                                  std::numeric_limits<double>::quiet_NaN());
  errors_.push_back({.row = row_count_, .message = key_error_});
  return absl::OkStatus();
}

absl::Status JsonRowsParser::AddText(std::size_t column, std::string_view text) {
  const auto [entry, is_new] = text_columns_.try_emplace(column);
  v1::TextColumn& text_column = entry->second;
  if (is_new) {
    SOM_RETURN_IF_ERROR(context_.backend.limits.CheckColumnCount(column + 1));
    SOM_RETURN_IF_ERROR(ChargeMemory(sizeof(*entry) + sizeof(std::string)));
    text_column.set_column(column);
    text_column.add_values();
  }
  SOM_RETURN_IF_ERROR(PadTextColumn(text_column));
  SOM_RETURN_IF_ERROR(ChargeMemory(sizeof(std::string) + sizeof(std::string_view) + text.size()));
  text_column.add_indices(text_column.values_size());
  text_column.add_values(text.data(), text.size());
  return absl::OkStatus();
}

// Assigns the empty string to each finished row that has no text in `text_column`.
absl::Status JsonRowsParser::PadTextColumn(v1::TextColumn& text_column) {
  SOM_RETURN_IF_ERROR(
      ChargeMemory((row_count_ - text_column.indices_size()) * sizeof(std::uint32_t)));
  text_column.mutable_indices()->Resize(static_cast<int>(row_count_), 0);
  return absl::OkStatus();
}

// Reserves twice `bytes`, because containers grow by doubling.
absl::Status JsonRowsParser::ChargeMemory(std::size_t bytes) {
  unreserved_bytes_ += 2 * bytes;
  if (unreserved_bytes_ <= kMaxUnreservedBytes) return absl::OkStatus();
  return GrowReservation(context_, std::exchange(unreserved_bytes_, 0), "the request");
}

absl::Status JsonRowsParser::AddFeatureName(JsonValue name) {
  if (name.type() != JsonType::string) return MakeUnexpectedValueError("features", "a name", name);
  rows_.add_features(std::string(name.get_string().value()));
  return context_.backend.limits.CheckColumnCount(rows_.features_size());
}

absl::StatusOr<std::vector<RowError>> JsonRowsParser::Finish() && {
  if (rows_are_objects_) {
    if (!rows_.features().empty()) {
      return InvalidArgumentErrorf("features is only allowed when rows are arrays");
    }
    // Name the columns, because the served version may change before the handler runs.
    AppendToField(features_, rows_.mutable_features());
  }
  for (auto& [column, text_column] : text_columns_) {
    SOM_RETURN_IF_ERROR(PadTextColumn(text_column));
    *rows_.add_text_columns() = std::move(text_column);
  }
  return std::move(errors_);
}

}  // namespace som::server
