#include "core/util/text.h"

#include <utf8cpp/utf8/unchecked.h>

#include <algorithm>
#include <format>

#include "absl/strings/str_replace.h"

namespace som {

bool IsUtf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

bool IsControlCharacter(char32_t code_point) {
  const auto is_in_range = [code_point](char32_t first, char32_t last) {
    return code_point >= first && code_point <= last;
  };
  return code_point < 0x20 || is_in_range(0x7F, 0x9F) || is_in_range(0x2028, 0x202E) ||
         is_in_range(0x2066, 0x2069);
}

std::string EscapeControlCharacters(std::string_view text, std::string_view preserved) {
  std::string escaped;
  const auto escape_byte = [&](unsigned char byte) { escaped += std::format("\\x{:02x}", byte); };
  const char* const end = std::to_address(text.end());
  for (const char* cursor = std::to_address(text.begin()); cursor != end;) {
    for (const char* const valid_end = utf8::find_invalid(cursor, end); cursor != valid_end;) {
      const char* const start = cursor;
      if (IsControlCharacter(utf8::unchecked::next(cursor)) && !preserved.contains(*start)) {
        std::for_each(start, cursor, escape_byte);
      } else {
        escaped.append(start, cursor);
      }
    }
    if (cursor != end) escape_byte(*cursor++);
  }
  return escaped;
}

std::string EscapeUnprintable(std::string_view text) {
  const std::string quoted = std::format("{:?}", text);
  return absl::StrReplaceAll(quoted.substr(1, quoted.size() - 2),
                             {{R"(\")", R"(")"}, {R"(\\)", R"(\)"}});
}

std::string QuoteExcerpt(std::string_view text) {
  constexpr std::size_t kMaxBytes = 80;
  return std::format("\"{}{}\"", EscapeControlCharacters(text.substr(0, kMaxBytes)),
                     text.size() > kMaxBytes ? "..." : "");
}

std::string_view TrimWhitespace(std::string_view text) {
  for (std::size_t previous_size = 0; previous_size != text.size();) {
    previous_size = text.size();
    for (const std::string_view space : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string FormatCountWithNoun(std::size_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace som
