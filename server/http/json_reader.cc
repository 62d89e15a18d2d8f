#include "server/http/json_reader.h"

#include <algorithm>
#include <cstdint>
#include <format>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "server/http/request_reader.h"

namespace som::server {
namespace {

using google::protobuf::EnumDescriptor;
using google::protobuf::EnumValueDescriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

static_assert(RequestReader::kBodyPaddingBytes >= simdjson::SIMDJSON_PADDING);

std::string_view GetRawToken(JsonValue value) {
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

absl::Status MakeJsonSyntaxError(simdjson::error_code error) {
  return InvalidArgumentErrorf("the body is not a JSON object: {}", simdjson::error_message(error));
}

// Matches the full name or the name without its prefix, ignoring case: SCORE_METHOD_RARITY or
// "rarity".
const EnumValueDescriptor* FindEnumValue(const EnumDescriptor& type, std::string_view text) {
  const std::string name = absl::AsciiStrToUpper(std::string(text));
  if (const auto* value = type.FindValueByName(name)) return value;
  const std::string& default_name = type.value(0)->name();
  return type.FindValueByName(default_name.substr(0, default_name.rfind("UNSPECIFIED")) + name);
}

absl::Status ReadEnumField(const FieldDescriptor& field, JsonValue value, Message& message) {
  const EnumDescriptor& type = *field.enum_type();
  std::string_view text;
  const auto* enum_value =
      value.get(text) == simdjson::SUCCESS ? FindEnumValue(type, text) : nullptr;
  if (enum_value == nullptr) {
    std::string expected = "one of";
    for (int i = 1; i < type.value_count(); ++i) expected += " " + type.value(i)->name();
    return MakeUnexpectedValueError(field.name(), expected, value);
  }
  message.GetReflection()->SetEnum(&message, &field, enum_value);
  return absl::OkStatus();
}

absl::Status ReadUnsignedField(const FieldDescriptor& field, JsonValue value, Message& message) {
  const bool is_64_bit = field.cpp_type() == FieldDescriptor::CPPTYPE_UINT64;
  std::uint64_t number = 0;
  // Accept quoted integers, as the protobuf JSON mapping does.
  const auto parsed =
      value.type() == JsonType::string ? value.get_uint64_in_string() : value.get_uint64();
  if (auto(parsed).get(number) != simdjson::SUCCESS ||
      (!is_64_bit && !std::in_range<std::uint32_t>(number))) {
    return MakeUnexpectedValueError(field.name(), "a non-negative integer", value);
  }
  if (is_64_bit) {
    message.GetReflection()->SetUInt64(&message, &field, number);
  } else {
    message.GetReflection()->SetUInt32(&message, &field, number);
  }
  return absl::OkStatus();
}

absl::Status ReadFieldValue(const FieldDescriptor& field, JsonValue value, Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ForEachMember(field.name(), value, [&](std::string_view key, JsonValue member) {
        return ReadField(key, member, *reflection.MutableMessage(&message, &field));
      });
    case FieldDescriptor::CPPTYPE_ENUM:
      return ReadEnumField(field, value, message);
    case FieldDescriptor::CPPTYPE_UINT32:
    case FieldDescriptor::CPPTYPE_UINT64:
      return ReadUnsignedField(field, value, message);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      if (value.type() != JsonType::number) {
        return MakeUnexpectedValueError(field.name(), "a number", value);
      }
      reflection.SetDouble(&message, &field, value.get_double());
      return absl::OkStatus();
    case FieldDescriptor::CPPTYPE_BOOL:
      if (value.type() != JsonType::boolean) {
        return MakeUnexpectedValueError(field.name(), "a boolean", value);
      }
      reflection.SetBool(&message, &field, value.get_bool());
      return absl::OkStatus();
    case FieldDescriptor::CPPTYPE_STRING:
      if (value.type() != JsonType::string) {
        return MakeUnexpectedValueError(field.name(), "a string", value);
      }
      reflection.SetString(&message, &field, std::string(value.get_string().value()));
      return absl::OkStatus();
    default:
      return InvalidArgumentErrorf("{} cannot be set over HTTP", field.name());
  }
}

}  // namespace

absl::Status ReadJsonObject(std::string text, MemberVisitor visit) {
  const std::size_t size = text.size();
  text.append(simdjson::SIMDJSON_PADDING, '\0');
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document;
  if (const auto error = parser.iterate(text.data(), size, text.size()).get(document)) {
    return MakeJsonSyntaxError(error);
  }
  const char* error_position = text.data() + size;
  try {
    if (document.type() != JsonType::object) {
      return InvalidArgumentErrorf("the body must be a JSON object");
    }
    for (simdjson::ondemand::field member : document.get_object()) {
      const std::string_view key = member.unescaped_key();
      SOM_RETURN_IF_ERROR(visit(key, member.value()));
    }
    if (document.current_location().get(error_position) != simdjson::SUCCESS) {
      return absl::OkStatus();
    }
  } catch (const simdjson::simdjson_error& exception) {
    if (exception.error() == simdjson::INCOMPLETE_ARRAY_OR_OBJECT ||
        document.current_location().get(error_position) != simdjson::SUCCESS) {
      return MakeJsonSyntaxError(exception.error());
    }
  }
  return InvalidArgumentErrorf("the body is not valid JSON near byte {}",
                               error_position - text.data());
}

std::size_t EstimateMaxValueCount(std::string_view text) {
  return std::ranges::count(text, ',') + 1;
}

absl::Status MakeUnexpectedValueError(std::string_view location, std::string_view expected,
                                      JsonValue value) {
  std::string_view actual = GetRawToken(value).substr(0, 64);
  if (actual == "[") actual = "an array";
  if (actual == "{") actual = "an object";
  return InvalidArgumentErrorf("{}: expected {}, got {}", location, expected, actual);
}

std::optional<double> ParseNumericKeyword(JsonValue value) {
  using Number = std::numeric_limits<double>;
  const std::string_view token = GetRawToken(value);
  if (token == "null" || token == "NaN") return Number::quiet_NaN();
  if (token == "true") return 1;
  if (token == "false") return 0;
  if (token == "Infinity") return Number::infinity();
  if (token == "-Infinity") return -Number::infinity();
  return std::nullopt;
}

absl::Status ReadField(std::string_view key, JsonValue value, Message& message) {
  const auto& type = *message.GetDescriptor();
  const std::string name(key.substr(0, 64));
  const FieldDescriptor* field = type.FindFieldByName(name);
  if (field == nullptr) field = type.FindFieldByCamelcaseName(name);
  if (field == nullptr || field->is_repeated()) {
    return InvalidArgumentErrorf("{} has no field {:?}", type.name(), name);
  }
  if (GetRawToken(value) == "null") return absl::OkStatus();
  if (const auto* oneof = field->real_containing_oneof()) {
    if (const auto* existing_field =
            message.GetReflection()->GetOneofFieldDescriptor(message, oneof)) {
      return InvalidArgumentErrorf("{} and {} are mutually exclusive", field->name(),
                                   existing_field->name());
    }
  }
  return ReadFieldValue(*field, value, message);
}

}  // namespace som::server
