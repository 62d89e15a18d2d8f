#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace som::server {

// Returns `text` as one line of terminal-safe, valid UTF-8, with other bytes escaped as `\xNN`.
// Text longer than about `max_bytes` is truncated in the middle, because error messages usually end
// with the suggested fix.
std::string SanitizeText(std::string_view text, std::size_t max_bytes = 1024);

}  // namespace som::server
