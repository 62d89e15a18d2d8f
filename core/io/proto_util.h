#pragma once

// Helpers that read and write individual protobuf fields.

#include <google/protobuf/repeated_field.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/matrix.h"
#include "core/io/proto_conversion.h"
#include "core/util/status.h"

namespace som {

inline absl::Status MakeUnknownEnumValueError(std::string_view field, int value) {
  return InvalidArgumentErrorf("{} has unknown enum value {}", field, value);
}

// Both overloads leave `target` unchanged if `value` is unspecified.
template <typename Enum>
absl::Status ReadEnum(ProtoEnum<Enum> value, std::string_view field, std::optional<Enum>& target) {
  if (value == 0) return absl::OkStatus();
  target = FromProto<Enum>(value);
  return target ? absl::OkStatus() : MakeUnknownEnumValueError(field, value);
}

template <typename Enum>
absl::Status ReadEnum(ProtoEnum<Enum> value, std::string_view field, Enum& target) {
  std::optional<Enum> specified;
  SOM_RETURN_IF_ERROR(ReadEnum(value, field, specified));
  target = specified.value_or(target);
  return absl::OkStatus();
}

template <typename T>
std::optional<T> MakeOptionalIf(bool is_present, T value) {
  return is_present ? std::optional(value) : std::nullopt;
}

template <typename T>
std::span<const T> ToSpan(const google::protobuf::RepeatedField<T>& field) {
  return {field.data(), static_cast<std::size_t>(field.size())};
}

template <typename Field>
std::vector<typename Field::value_type> ToVector(const Field& field) {
  return {field.begin(), field.end()};
}

// Fails unless the field called `name` holds complete rows of `width` values.
inline absl::StatusOr<Matrix> ToMatrix(std::string_view name,
                                       const google::protobuf::RepeatedField<float>& field,
                                       std::size_t width) {
  if (width > 0 && field.size() % width == 0) return Matrix(width, ToSpan(field));
  return InvalidArgumentErrorf("{} has {} values, which is not a multiple of the width {}", name,
                               field.size(), width);
}

template <typename Field, typename Range>
void AppendToField(const Range& values, Field* field) {
  field->Add(values.begin(), values.end());
}

}  // namespace som
