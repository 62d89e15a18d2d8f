#include "server/util/logging.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <array>
#include <iomanip>
#include <memory>
#include <sstream>
#include <string>
#include <utility>

#include "server/util/sanitize_text.h"

namespace som::server {
namespace {

spdlog::level::level_enum ToSpdlogLevel(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels.at(std::to_underlying(level));
}

// Escapes the message to prevent injection of log lines or JSON fields.
class SanitizedMessageFormatter final : public spdlog::custom_flag_formatter {
 public:
  explicit SanitizedMessageFormatter(LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    std::string text = SanitizeText({message.payload.data(), message.payload.size()});
    if (format_ == LogFormat::kJson) text = (std::ostringstream() << std::quoted(text)).str();
    line.append(text);
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<SanitizedMessageFormatter>(format_);
  }

 private:
  LogFormat format_;
};

}  // namespace

void InitializeLogging(LogFormat format, const std::string& min_level) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<SanitizedMessageFormatter>('*', format)
      .set_pattern(format == LogFormat::kJson
                       ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%*})"
                       : "%Y-%m-%dT%T.%eZ %l %*");
  spdlog::set_default_logger(spdlog::stderr_logger_mt("somd"));
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::from_str(min_level));
}

void Log(LogLevel level, std::string_view message) { spdlog::log(ToSpdlogLevel(level), message); }

}  // namespace som::server
