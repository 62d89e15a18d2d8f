#include "server/util/sanitize_text.h"

#include <algorithm>
#include <bit>

#include "core/util/text.h"

namespace som::server {
namespace {

// Returns the start of the code point that contains byte `offset`. `text` must be valid UTF-8.
std::size_t FindCodePointStart(std::string_view text, std::size_t offset) {
  while (offset < text.size() && std::countl_one(static_cast<unsigned char>(text[offset])) == 1) {
    --offset;
  }
  return offset;
}

}  // namespace

std::string SanitizeText(std::string_view text, std::size_t max_bytes) {
  std::string escaped = EscapeControlCharacters(text.substr(0, max_bytes));
  text.remove_prefix(std::min(max_bytes, text.size()));
  escaped += EscapeControlCharacters(text.substr(text.size() - std::min(max_bytes, text.size())));
  if (escaped.size() <= max_bytes) return escaped;

  const std::size_t prefix_end = FindCodePointStart(escaped, max_bytes / 2);
  const std::size_t suffix_start = FindCodePointStart(escaped, escaped.size() - max_bytes / 2);
  return escaped.replace(prefix_end, suffix_start - prefix_end, "...");
}

}  // namespace som::server
