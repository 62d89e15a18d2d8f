#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "client/cli_common/arguments.h"
#include "client/cli_common/flags.h"
#include "client/cli_common/message_format.h"

// Training flags shared by `som train` and som-mpi, and flag groups that other commands reuse.
namespace som::client {

Flags::Parser MakeStringParser(std::string& field);
Flags::Parser MakeListParser(std::vector<std::string>& list);
// Like MakeStringParser, but requires valid UTF-8, as protobuf string fields do.
Flags::Parser MakeUtf8Parser(std::string& field);

template <typename Enum>
void AddEnumOption(const Flags& flags, const std::string& names, const std::string& help,
                   std::function<void(Enum)> set) {
  std::vector<std::string> choices;
  for (int value = 1; value < google::protobuf::GetEnumDescriptor<Enum>()->value_count(); ++value) {
    choices.push_back(FormatEnum(static_cast<Enum>(value)));
  }
  flags.AddChoiceOption(names, std::move(choices), help,
                        [set = std::move(set)](std::size_t choice_index) {
                          set(static_cast<Enum>(choice_index + 1));
                        });
}

// `Request` must have set_method and set_false_alarm_rate.
template <typename Request>
void AddThresholdFlags(const Flags& flags, Request& request) {
  AddEnumOption<v1::ScoreMethod>(flags, "--method", "The anomaly scoring method",
                                 [&](auto method) { request.set_method(method); });
  flags.AddNumericOption<double>("--rate,--false-alarm-rate",
                                 "The fraction of normal rows that may be flagged",
                                 [&](auto x) { request.set_false_alarm_rate(x); });
}

void AddScoringFlags(const Flags& flags, v1::ScoringSettings& scoring);
void AddWeightsFlag(const Flags& flags, TableArguments& table);
void AddLabelFlag(const Flags& flags, TableArguments& table);
// Adds the flags for reading a table, excluding the FILE argument.
void AddTableFormatFlags(const Flags& command, TableArguments& table);
// Adds the flags for column roles, the map, the training algorithm and anomaly scoring.
void AddTrainingFlags(const Flags& flags, TrainArguments& arguments);

// Completes `settings` with the flags whose column names are resolved against the table.
void SetForcedFeatures(const ForcedFeatures& forced, v1::TrainingSettings& settings);

}  // namespace som::client
