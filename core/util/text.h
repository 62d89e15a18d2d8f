#pragma once

// Validating, parsing and escaping untrusted text.

#include <charconv>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace som {

bool IsUtf8(std::string_view text);

// Returns nullopt unless all of `text` is a decimal integer in the range of `Integer`.
template <std::integral Integer>
std::optional<Integer> ParseInteger(std::string_view text) {
  Integer value{};
  const char* const end = std::to_address(text.end());
  if (std::from_chars(std::to_address(text.begin()), end, value) != std::from_chars_result{end}) {
    return std::nullopt;
  }
  return value;
}

// Returns true for C0 and C1 controls, line separators and bidirectional overrides.
bool IsControlCharacter(char32_t code_point);

// Returns `text` as valid UTF-8, with each byte of a control character or an invalid sequence
// escaped, as in \x1b. The ASCII characters in `preserved` are not escaped.
std::string EscapeControlCharacters(std::string_view text, std::string_view preserved = "");

// For plots, where distinct labels must render differently. Unlike EscapeControlCharacters, it also
// escapes invisible characters, which CSV output has to preserve, and writes \u{1b}.
std::string EscapeUnprintable(std::string_view text);

// Returns the escaped start of `text` in double quotes, for an error message.
std::string QuoteExcerpt(std::string_view text);

// Removes spaces, tabs and no-break spaces from both ends.
std::string_view TrimWhitespace(std::string_view text);

// Returns, for example, "1 cell" or "2 cells".
std::string FormatCountWithNoun(std::size_t count, std::string_view noun);

}  // namespace som
