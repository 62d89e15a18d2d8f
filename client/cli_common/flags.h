#pragma once

#include <charconv>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's namespace.
class App;
class Option;
}  // namespace CLI

namespace som::client {

// Parses all of `text` as a decimal number. CLI11 would parse 010 as octal.
template <typename T>
absl::StatusOr<T> ParseNumericArgument(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  if (error == std::errc::result_out_of_range) {
    return InvalidArgumentErrorf("{} is out of range", QuoteExcerpt(text));
  }
  return InvalidArgumentErrorf("expected {}, got {}",
                               std::is_integral_v<T> ? "a non-negative integer" : "a number",
                               QuoteExcerpt(text));
}

// Declares and parses the options of a command. Confines CLI11, which is slow to compile, to one
// translation unit. Names use CLI11 syntax: "-o,--output" for an option and "NAME" for a positional
// argument.
class Flags {
 public:
  using Parser = std::function<absl::Status(const std::string&)>;

  // The result of parsing when no command is to run: --help, --version or a usage error.
  struct EarlyExit {
    int code;
    std::string output;
    std::string error;
  };

  Flags(const std::string& program, const std::string& description, const std::string& version);

  // `on_selected` is called after the options of the command have been parsed.
  Flags AddCommand(const std::string& name, const std::string& description,
                   std::function<void()> on_selected) const;
  // Returns a handle to the same command that lists new options under `help_group` in the help.
  Flags WithHelpGroup(std::string help_group) const;
  void SetFooter(const std::string& text) const;

  void AddPositional(const std::string& name, const std::string& help, const Parser& parse) const;
  void AddPositionalList(const std::string& name, const std::string& help, Parser parse) const;
  void AddOption(const std::string& names, const std::string& placeholder, const std::string& help,
                 const Parser& parse) const;
  void AddRepeatedOption(const std::string& names, const std::string& placeholder,
                         const std::string& help, const Parser& parse) const;
  void AddSwitch(const std::string& names, const std::string& help,
                 const std::function<void()>& set) const;
  // A switch with an optional value, as in --name=value. Without a value, `parse` receives
  // `implicit_value`.
  void AddOptionalValueSwitch(const std::string& name, const std::string& implicit_value,
                              const std::string& help, const Parser& parse) const;

  template <typename T>
  void AddNumericOption(const std::string& names, const std::string& help,
                        std::function<void(T)> set) const {
    AddOption(names, std::is_integral_v<T> ? "N" : "X", help,
              [set = std::move(set)](const std::string& text) {
                const absl::StatusOr<T> value = ParseNumericArgument<T>(text);
                if (value.ok()) set(*value);
                return value.status();
              });
  }

  // `set` receives the index of the argument in `choices`.
  void AddChoiceOption(const std::string& names, std::vector<std::string> choices,
                       const std::string& help, std::function<void(std::size_t)> set) const;

  std::optional<EarlyExit> Parse(int argc, const char* const* argv) const;

 private:
  using Declarations = std::vector<std::function<void()>>;

  void DeclareOption(std::function<CLI::Option*(CLI::App&)> add_to_app) const;

  std::shared_ptr<CLI::App> root_;
  CLI::App* app_;
  std::shared_ptr<Declarations> declarations_;  // Run when the command is selected.
  std::string help_group_ = "Options";
};

}  // namespace som::client
