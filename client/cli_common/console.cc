#include "client/cli_common/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <format>
#include <ranges>

#include "core/util/file_util.h"
#include "core/util/text.h"

namespace som::client {
namespace {

// Erases the current status line, writes `text`, and records whether `text` is a status line.
void WriteToStandardError(std::string_view text, bool is_status) {
  static std::atomic<bool> is_status_visible = false;
  const std::string erase_sequence = is_status_visible.exchange(is_status) ? "\r\x1b[K" : "";
  WriteAll(STDERR_FILENO, erase_sequence + std::string(text), "").IgnoreError();
}

}  // namespace

bool IsTerminal(int fd) {
  const char* terminal_type = std::getenv("TERM");
  return isatty(fd) == 1 && (terminal_type == nullptr || std::string_view(terminal_type) != "dumb");
}

std::size_t GetTerminalWidth(int fd) {
  winsize size{};
  return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void PrintToStderr(std::string_view message) {
  WriteToStandardError(std::format("som: {}\n", EscapeControlCharacters(message)),
                       /*is_status=*/false);
}

void SetStatusLine(std::string_view text) {
  if (!IsTerminal(STDERR_FILENO)) return;
  // Truncated to the terminal width, because a wrapped line cannot be erased.
  WriteToStandardError(std::format("{:.{}}", text, GetTerminalWidth(STDERR_FILENO) - 1),
                       !text.empty());
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  const auto count_code_points = [](const std::string& field) {
    const auto is_leading_byte = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
    return static_cast<std::size_t>(
        std::ranges::count_if(EscapeControlCharacters(field), is_leading_byte));
  };
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (auto [field, width] : std::views::zip(row, widths)) {
      width = std::max(width, count_code_points(field));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (const auto [field, width] : std::views::zip(row, widths)) {
      text +=
          EscapeControlCharacters(field) + std::string(width - count_code_points(field) + 2, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string FormatRounded(double value) {
  const bool is_large = std::abs(value) >= 1000 && std::abs(value) < 1e15;
  return is_large ? std::format("{:.0f}", value) : std::format("{:.4g}", value);
}

std::string FormatPercent(double fraction) { return FormatRounded(100 * fraction) + "%"; }

}  // namespace som::client
