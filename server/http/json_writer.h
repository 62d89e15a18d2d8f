#pragma once

#include <google/protobuf/message.h>

#include <array>
#include <charconv>
#include <cmath>
#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>

namespace som::server {

class ResponseWriter;

// Writes compact JSON. Numbers round-trip exactly; NaN and infinity are written as null.
class JsonWriter {
 public:
  // Flushes to `output` incrementally. If `output` is null, the result accumulates in text().
  explicit JsonWriter(ResponseWriter* output) : output_(output) {}

  void BeginContainer(char bracket) {
    WriteSeparator();
    text_ += bracket;
    needs_comma_ = false;
  }

  void EndContainer(char bracket) {
    text_ += bracket;
    needs_comma_ = true;
  }

  // `name` is written without escaping.
  void WriteKey(std::string_view name) {
    WriteSeparator();
    text_.append(1, '"').append(name).append("\":");
    needs_comma_ = false;
  }

  template <typename T>
    requires std::is_arithmetic_v<T>
  void WriteValue(T number) {
    if constexpr (std::same_as<T, bool>) {
      WriteLiteral(number ? "true" : "false");
    } else if (!std::isfinite(number)) {
      WriteNull();
    } else {
      std::array<char, 32> digits;
      WriteLiteral({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
    }
  }
  // `text` must be UTF-8.
  void WriteValue(std::string_view text);
  // Writes .proto field names, enum value names and RFC 3339 timestamps. Unlike the protobuf JSON
  // mapping, writes 64-bit integers as numbers, as the Open Inference Protocol requires.
  void WriteValue(const google::protobuf::Message& message);
  void WriteNull() { WriteLiteral("null"); }

  void WriteMember(std::string_view name, const auto& value) {
    WriteKey(name);
    WriteValue(value);
  }

  // Terminates the top-level value with a newline and flushes.
  void EndLine();

  const std::string& text() const { return text_; }

 private:
  void WriteSeparator() {
    if (text_.size() > kFlushThresholdBytes) Flush();
    if (needs_comma_) text_ += ',';
  }

  void WriteLiteral(std::string_view text) {
    WriteSeparator();
    text_ += text;
    needs_comma_ = true;
  }

  void Flush();
  void WriteField(const google::protobuf::Message& message,
                  const google::protobuf::FieldDescriptor& field);
  // `index` is -1 for a singular field.
  void WriteElement(const google::protobuf::Message& message,
                    const google::protobuf::FieldDescriptor& field, int index);

  static constexpr std::size_t kFlushThresholdBytes = 8 << 10;

  ResponseWriter* output_;
  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace som::server
