#include "client/cli_common/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>

#include "absl/strings/str_join.h"

namespace som::client {
namespace {

constexpr int kUsageErrorExitCode = 2;

CLI::callback_t MakeOptionCallback(Flags::Parser parse, const std::string& names) {
  const std::string name = names.substr(names.rfind(',') + 1);
  return [parse = std::move(parse), name](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (const absl::Status status = parse(value); !status.ok()) {
        throw CLI::ValidationError(name, GetMessage(status));
      }
    }
    return true;
  };
}

}  // namespace

Flags::Flags(const std::string& program, const std::string& description, const std::string& version)
    : root_(std::make_shared<CLI::App>(description, program)), app_(root_.get()) {
  app_->set_version_flag("--version", program + " " + version);
  app_->require_subcommand(0, 1);
  app_->fallthrough();
  app_->option_defaults()->take_last();
  app_->get_formatter()->column_width(34);
  app_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  app_->get_formatter()->label("REQUIRED", "");
}

Flags Flags::AddCommand(const std::string& name, const std::string& description,
                        std::function<void()> on_selected) const {
  Flags command = WithHelpGroup("Options");
  command.app_ = app_->add_subcommand(name, description)->group(help_group_);
  command.app_->callback(std::move(on_selected));
  command.declarations_ = std::make_shared<Declarations>();
  command.app_->preparse_callback([declarations = command.declarations_](std::size_t) {
    for (const auto& declare_option : *declarations) declare_option();
  });
  return command;
}

// Deferred until the command is selected: declaring all options takes 10% of a short run.
void Flags::DeclareOption(std::function<CLI::Option*(CLI::App&)> add_to_app) const {
  auto declare_option = [add_to_app = std::move(add_to_app), app = app_, help_group = help_group_] {
    add_to_app(*app)->group(help_group);
  };
  if (declarations_) {
    declarations_->emplace_back(std::move(declare_option));
  } else {
    declare_option();
  }
}

Flags Flags::WithHelpGroup(std::string help_group) const {
  Flags group = *this;
  group.help_group_ = std::move(help_group);
  return group;
}

void Flags::SetFooter(const std::string& text) const { app_->footer("\n" + text); }

void Flags::AddPositional(const std::string& name, const std::string& help,
                          const Parser& parse) const {
  DeclareOption([=](CLI::App& app) {
    return app.add_option(name, MakeOptionCallback(parse, name), help)->required();
  });
}

void Flags::AddPositionalList(const std::string& name, const std::string& help,
                              Parser parse) const {
  app_->add_option(name, MakeOptionCallback(std::move(parse), name), help)
      ->required()
      ->expected(1, -1)
      ->allow_extra_args()
      ->take_all();
}

void Flags::AddOption(const std::string& names, const std::string& placeholder,
                      const std::string& help, const Parser& parse) const {
  DeclareOption([=](CLI::App& app) {
    return app.add_option(names, MakeOptionCallback(parse, names), help)->type_name(placeholder);
  });
}

void Flags::AddRepeatedOption(const std::string& names, const std::string& placeholder,
                              const std::string& help, const Parser& parse) const {
  DeclareOption([=](CLI::App& app) {
    return app.add_option(names, MakeOptionCallback(parse, names), help + "; may be repeated")
        ->type_name(placeholder)
        ->take_all();
  });
}

void Flags::AddSwitch(const std::string& names, const std::string& help,
                      const std::function<void()>& set) const {
  DeclareOption([=](CLI::App& app) { return app.add_flag_callback(names, set, help); });
}

void Flags::AddOptionalValueSwitch(const std::string& name, const std::string& implicit_value,
                                   const std::string& help, const Parser& parse) const {
  DeclareOption([=](CLI::App& app) {
    return app.add_option(name, MakeOptionCallback(parse, name), help)
        ->expected(0, 1)
        ->default_str(implicit_value)
        ->option_text("[N]");
  });
}

void Flags::AddChoiceOption(const std::string& names, std::vector<std::string> choices,
                            const std::string& help, std::function<void(std::size_t)> set) const {
  const std::string placeholder = absl::StrJoin(choices, "|");
  AddOption(names, placeholder, help,
            [choices = std::move(choices), set = std::move(set)](const std::string& choice) {
              const auto it = std::ranges::find(choices, choice);
              if (it == choices.end()) {
                return InvalidArgumentErrorf("expected one of {}; got {}",
                                             absl::StrJoin(choices, ", "), QuoteExcerpt(choice));
              }
              set(static_cast<std::size_t>(it - choices.begin()));
              return absl::OkStatus();
            });
}

std::optional<Flags::EarlyExit> Flags::Parse(int argc, const char* const* argv) const {
  try {
    root_->parse(argc, argv);
  } catch (const CLI::Success& success) {
    std::ostringstream output;
    return EarlyExit{.code = root_->exit(success, output), .output = output.str()};
  } catch (const CLI::ParseError& error) {
    const auto selected_commands = root_->get_subcommands();
    const std::string command =
        selected_commands.empty() ? "" : " " + selected_commands.front()->get_name();
    return EarlyExit{
        .code = kUsageErrorExitCode,
        .error = std::format("{} (see `{}{} --help`)", error.what(), root_->get_name(), command)};
  }
  const bool has_commands = !root_->get_subcommands(nullptr).empty();
  if (!has_commands || !root_->get_subcommands().empty()) return std::nullopt;
  return EarlyExit{.code = kUsageErrorExitCode, .output = root_->help()};
}

}  // namespace som::client
