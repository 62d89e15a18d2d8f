#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace som::server {

enum class LogFormat : std::uint8_t { kText, kJson };
enum class LogLevel : std::uint8_t { kDebug, kInfo, kWarning, kError };

// Directs the log to stderr, one sanitized line per message. `min_level` is "debug", "info",
// "warning" or "error".
void InitializeLogging(LogFormat format, const std::string& min_level);

// `message` must not contain authentication tokens or row values.
void Log(LogLevel level, std::string_view message);

}  // namespace som::server
