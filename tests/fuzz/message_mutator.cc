#include "tests/fuzz/message_mutator.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/text_format.h>

#include <array>
#include <string>

namespace som {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Returns a boundary value for `field` in protobuf text format.
std::string PickBoundaryValue(Fuzzer& fuzzer, const FieldDescriptor& field) {
  constexpr std::array kFloatValues = {"0",        "-0",     "1",     "-1",     "0.5",   "0.01",
                                       "0.999999", "180",    "1e-45", "1e-9",   "1e6",   "1e12",
                                       "1.8e19",   "3.4e38", "1e30",  "5e-324", "1e308", "inf",
                                       "-inf",     "-1e308", "nan"};
  constexpr std::array kIntegerValues = {"64",    "65",     "256",     "257",       "1000",
                                         "65536", "100000", "1048577", "2147483647"};
  constexpr std::array kStringValues = {
      "''",        "'m'",     "'a'", "'A'", "'b'", "'f0'", "'../m'", R"('\0')", R"('\n\033[2J')",
      "'<&>{}%s'", "'größer'"};
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_DOUBLE:
    case FieldDescriptor::CPPTYPE_FLOAT:
      return fuzzer.PickElement(kFloatValues);
    case FieldDescriptor::CPPTYPE_BOOL:
      return fuzzer.OneIn(2) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_ENUM:
      return std::to_string(
          static_cast<int>(fuzzer.NextUniform(field.enum_type()->value_count() + 2)) - 1);
    case FieldDescriptor::CPPTYPE_STRING:
      return fuzzer.OneIn(10) ? "'" + std::string(64 << fuzzer.NextUniform(4), 'x') + "'"
                              : fuzzer.PickElement(kStringValues);
    default:
      if (!fuzzer.OneIn(3)) return std::to_string(fuzzer.NextUniform(8));
      if (!fuzzer.OneIn(4)) return fuzzer.PickElement(kIntegerValues);
      if (field.cpp_type() == FieldDescriptor::CPPTYPE_UINT64) return "18446744073709551615";
      return field.cpp_type() == FieldDescriptor::CPPTYPE_UINT32 ? "4294967295" : "-1";
  }
}

// Appends if `field` is repeated.
void SetBoundaryValue(Fuzzer& fuzzer, const FieldDescriptor& field, Message& message) {
  const std::string value = PickBoundaryValue(fuzzer, field);
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFieldValueFromString(value, &field, &message));
}

void MutateRepeatedField(Fuzzer& fuzzer, const FieldDescriptor& field, Message& message) {
  const Reflection& reflection = *message.GetReflection();
  const int size = reflection.FieldSize(message, &field);
  if (size > 0 && fuzzer.OneIn(8)) {
    reflection.RemoveLast(&message, &field);
  } else if (size > 0 && fuzzer.OneIn(8)) {
    reflection.ClearField(&message, &field);
    for (int i = 0; i < size; ++i) {
      Fuzzer fuzzer_copy = fuzzer;
      SetBoundaryValue(fuzzer_copy, field, message);
    }
  } else {
    SetBoundaryValue(fuzzer, field, message);
    if (size == 0 || fuzzer.OneIn(8)) return;
    reflection.SwapElements(&message, &field, static_cast<int>(fuzzer.NextUniform(size)), size);
    reflection.RemoveLast(&message, &field);
  }
}

// Returns the submessage of a singular `field`, or a random or new element of a repeated one.
Message& PickSubmessage(Fuzzer& fuzzer, const FieldDescriptor& field, Message& message) {
  const Reflection& reflection = *message.GetReflection();
  if (!field.is_repeated()) return *reflection.MutableMessage(&message, &field);
  const int size = reflection.FieldSize(message, &field);
  if (size == 0 || fuzzer.OneIn(8)) return *reflection.AddMessage(&message, &field);
  return *reflection.MutableRepeatedMessage(&message, &field,
                                            static_cast<int>(fuzzer.NextUniform(size)));
}

void MutateFieldValue(Fuzzer& fuzzer, const FieldDescriptor& field, Message& message) {
  if (field.message_type() != nullptr) {
    MutateRandomField(fuzzer, PickSubmessage(fuzzer, field, message));
  } else if (field.is_repeated()) {
    MutateRepeatedField(fuzzer, field, message);
  } else {
    SetBoundaryValue(fuzzer, field, message);
  }
}

}  // namespace

void MutateRandomField(Fuzzer& fuzzer, Message& message) {
  const auto& descriptor = *message.GetDescriptor();
  if (descriptor.field_count() == 0) return;
  const Reflection& reflection = *message.GetReflection();
  const FieldDescriptor& field =
      *descriptor.field(static_cast<int>(fuzzer.NextUniform(descriptor.field_count())));
  if (fuzzer.OneIn(16)) {
    reflection.ClearField(&message, &field);
  } else if (field.is_map()) {
    Message& entry = *reflection.AddMessage(&message, &field);
    SetBoundaryValue(fuzzer, *field.message_type()->map_key(), entry);
    MutateFieldValue(fuzzer, *field.message_type()->map_value(), entry);
  } else {
    MutateFieldValue(fuzzer, field, message);
  }
}

}  // namespace som
