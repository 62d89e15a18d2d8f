#include "server/http/json_writer.h"

#include <google/protobuf/util/time_util.h>

#include <format>

#include "server/http/response_writer.h"

namespace som::server {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

void JsonWriter::WriteValue(std::string_view text) {
  WriteLiteral("\"");
  for (const char byte : text) {
    if (static_cast<unsigned char>(byte) < 0x20 || byte == '\x7F') {
      text_ += std::format("\\u{:04x}", byte);
    } else {
      if (byte == '"' || byte == '\\') text_ += '\\';
      text_ += byte;
    }
  }
  text_ += '"';
}

void JsonWriter::WriteValue(const Message& message) {
  using google::protobuf::Timestamp;
  if (const auto* timestamp = google::protobuf::DynamicCastToGenerated<Timestamp>(&message)) {
    WriteValue(google::protobuf::util::TimeUtil::ToString(*timestamp));
    return;
  }
  BeginContainer('{');
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor& field = *message.GetDescriptor()->field(i);
    if (field.has_presence() && !message.GetReflection()->HasField(message, &field)) continue;
    WriteKey(field.name());
    WriteField(message, field);
  }
  EndContainer('}');
}

void JsonWriter::WriteField(const Message& message, const FieldDescriptor& field) {
  if (!field.is_repeated()) {
    WriteElement(message, field, -1);
    return;
  }
  const Reflection& reflection = *message.GetReflection();
  BeginContainer(field.is_map() ? '{' : '[');
  for (int i = 0, size = reflection.FieldSize(message, &field); i < size; ++i) {
    if (field.is_map()) {  // All maps in the API have string keys.
      const Message& entry = reflection.GetRepeatedMessage(message, &field, i);
      WriteField(entry, *entry.GetDescriptor()->map_key());
      text_ += ':';
      needs_comma_ = false;
      WriteField(entry, *entry.GetDescriptor()->map_value());
    } else {
      WriteElement(message, field, i);
    }
  }
  EndContainer(field.is_map() ? '}' : ']');
}

void JsonWriter::WriteElement(const Message& message, const FieldDescriptor& field, int index) {
  using R = Reflection;
  const R& reflection = *message.GetReflection();
  const auto get_value = [&](auto singular_getter, auto repeated_getter) -> decltype(auto) {
    return index < 0 ? (reflection.*singular_getter)(message, &field)
                     : (reflection.*repeated_getter)(message, &field, index);
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      WriteValue(get_value(&R::GetInt32, &R::GetRepeatedInt32));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      WriteValue(get_value(&R::GetInt64, &R::GetRepeatedInt64));
      break;
    case FieldDescriptor::CPPTYPE_UINT32:
      WriteValue(get_value(&R::GetUInt32, &R::GetRepeatedUInt32));
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      WriteValue(get_value(&R::GetUInt64, &R::GetRepeatedUInt64));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      WriteValue(get_value(&R::GetDouble, &R::GetRepeatedDouble));
      break;
    case FieldDescriptor::CPPTYPE_FLOAT:
      WriteValue(get_value(&R::GetFloat, &R::GetRepeatedFloat));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      WriteValue(get_value(&R::GetBool, &R::GetRepeatedBool));
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      WriteValue(get_value(&R::GetEnum, &R::GetRepeatedEnum)->name());
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      WriteValue(get_value(&R::GetString, &R::GetRepeatedString));
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      WriteValue(index < 0 ? reflection.GetMessage(message, &field)
                           : reflection.GetRepeatedMessage(message, &field, index));
      break;
  }
}

void JsonWriter::EndLine() {
  text_ += '\n';
  needs_comma_ = false;
  Flush();
}

void JsonWriter::Flush() {
  if (output_ == nullptr) return;
  output_->AppendBody(text_);
  text_.clear();
}

}  // namespace som::server
