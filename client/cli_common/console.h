#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace som::client {

// Whether `fd` is a terminal that supports escape sequences.
bool IsTerminal(int fd);
std::size_t GetTerminalWidth(int fd);

// Writes `message` as one line to standard error, erasing the status line first.
void PrintToStderr(std::string_view message);

// Replaces the status line if standard error is a terminal. An empty `text` erases it.
void SetStatusLine(std::string_view text);

// Formats `rows` as left-aligned columns.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

// Formats `value` with four significant digits, or as an integer if its magnitude is in [1e3,
// 1e15).
std::string FormatRounded(double value);
std::string FormatPercent(double fraction);

}  // namespace som::client
