#pragma once

// JSON parsing with simdjson. Syntax errors are thrown, and ReadJsonObject converts them to a
// status, so the other functions that take a JsonValue must run inside its visitor.

#include <google/protobuf/message.h>
#include <simdjson.h>

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/util/status.h"

namespace som::server {

using JsonValue = simdjson::ondemand::value;
using JsonType = simdjson::ondemand::json_type;
using MemberVisitor = absl::FunctionRef<absl::Status(std::string_view key, JsonValue value)>;

// Parses `text` as a JSON object and calls `visit` for each member.
absl::Status ReadJsonObject(std::string text, MemberVisitor visit);

// Upper bound on the parser's memory, excluding `text` and the parsed values.
inline std::size_t EstimateJsonParserBytes(std::string_view text) { return 4 * text.size(); }
// Upper bound on the count of numbers and strings in `text`.
std::size_t EstimateMaxValueCount(std::string_view text);

// Returns INVALID_ARGUMENT with a message such as `rows: expected an array, got 7`.
absl::Status MakeUnexpectedValueError(std::string_view location, std::string_view expected,
                                      JsonValue value);

absl::Status ForEachMember(std::string_view location, JsonValue object, auto visit) {
  if (object.type() != JsonType::object)
    return MakeUnexpectedValueError(location, "an object", object);
  for (simdjson::ondemand::field member : object.get_object()) {
    const std::string_view key = member.unescaped_key();
    SOM_RETURN_IF_ERROR(visit(key, member.value()));
  }
  return absl::OkStatus();
}

absl::Status ForEachElement(std::string_view location, JsonValue array, auto visit) {
  if (array.type() != JsonType::array) return MakeUnexpectedValueError(location, "an array", array);
  for (JsonValue element : array.get_array()) SOM_RETURN_IF_ERROR(visit(element));
  return absl::OkStatus();
}

// Parses null as NaN, true and false as 1 and 0, and Python's NaN, Infinity and -Infinity. Returns
// nullopt for any other token.
std::optional<double> ParseNumericKeyword(JsonValue value);

// One value of a row, as in v1::TextColumn: `number` applies if `text` is empty.
struct RowValue {
  double number = std::numeric_limits<double>::quiet_NaN();
  std::string_view text;  // Valid until ReadJsonObject returns.
};

// What ParseRowValue accepts, for error messages.
inline constexpr std::string_view kExpectedRowValue = "a number, a string or null";

// Parses a number, a string, or a keyword that ParseNumericKeyword accepts.
inline std::optional<RowValue> ParseRowValue(JsonValue value) {
  double number = 0;
  if (value.get_double().get(number) == simdjson::SUCCESS) return RowValue{.number = number};
  if (const auto keyword = ParseNumericKeyword(value)) return RowValue{.number = *keyword};
  if (!value.raw_json_token().starts_with('"')) return std::nullopt;
  return RowValue{.text = value.get_string().value()};
}

// Sets the singular field of `message` named `key`. A null `value` leaves it unset.
absl::Status ReadField(std::string_view key, JsonValue value, google::protobuf::Message& message);

}  // namespace som::server
