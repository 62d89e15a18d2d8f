#include "client/cli_common/training_flags.h"

#include <cstdint>
#include <string_view>

#include "client/table/name_list.h"

namespace som::client {
namespace {

using std::uint32_t;
using std::uint64_t;

absl::Status ParseSeparator(const std::string& text, char& separator) {
  std::string resolved = text;
  if (text == "tab" || text == "\\t") resolved = "\t";
  if (text == "space") resolved = " ";
  if (resolved.size() != 1 || resolved.find_first_of("\"\r\n") == 0) {
    return InvalidArgumentErrorf("expected one character, tab or space; got {}",
                                 QuoteExcerpt(text));
  }
  separator = resolved.front();
  return absl::OkStatus();
}

absl::Status ParseGrid(std::string_view text, v1::Grid& grid) {
  const std::size_t x_index = text.find_first_of("xX");
  const auto width = ParseNumericArgument<uint32_t>(text.substr(0, x_index));
  const auto height = ParseNumericArgument<uint32_t>(text.substr(x_index + 1));
  if (x_index == std::string_view::npos || !width.ok() || !height.ok()) {
    return InvalidArgumentErrorf("expected a size such as 20x15, got {}", QuoteExcerpt(text));
  }
  grid.set_width(*width);
  grid.set_height(*height);
  return absl::OkStatus();
}

absl::Status ParseSchedule(std::string_view text, v1::Schedule& schedule) {
  const std::size_t colon_index = text.find(':');
  if (colon_index != 0) {
    SOM_ASSIGN_OR_RETURN(const double start,
                         ParseNumericArgument<double>(text.substr(0, colon_index)));
    schedule.set_start(start);
  }
  if (colon_index != std::string_view::npos) {
    SOM_ASSIGN_OR_RETURN(const double end,
                         ParseNumericArgument<double>(text.substr(colon_index + 1)));
    schedule.set_end(end);
  }
  return absl::OkStatus();
}

absl::Status ParseFeatureWeight(const std::string& text, v1::TrainingSettings& settings) {
  const std::size_t equals_index = text.rfind('=');
  if (equals_index == std::string::npos || !IsUtf8(text)) {
    return InvalidArgumentErrorf("expected COL=WEIGHT, got {}", QuoteExcerpt(text));
  }
  SOM_ASSIGN_OR_RETURN(const double weight,
                       ParseNumericArgument<double>(text.substr(equals_index + 1)));
  (*settings.mutable_feature_weights())[text.substr(0, equals_index)] = weight;
  return absl::OkStatus();
}

absl::Status ParseTransform(const std::string& text, v1::TrainingSettings& settings) {
  for (const v1::Transform transform : {v1::TRANSFORM_NONE, v1::TRANSFORM_LOG}) {
    const std::string suffix = "=" + FormatEnum(transform);
    if (!text.ends_with(suffix) || !IsUtf8(text)) continue;
    (*settings.mutable_transforms())[text.substr(0, text.size() - suffix.size())] = transform;
    return absl::OkStatus();
  }
  return InvalidArgumentErrorf("expected COL=none or COL=log, got {}", QuoteExcerpt(text));
}

void AddScheduleFlags(const Flags& flags, const std::string& name, const std::string& help,
                      v1::Schedule& schedule) {
  flags.AddOption(name, "[START][:END]", help,
                  [&](const std::string& text) { return ParseSchedule(text, schedule); });
  AddEnumOption<v1::Decay>(flags, name + "-decay", "The decay function from START to END",
                           [&](auto decay) { schedule.set_decay(decay); });
}

void AddMapFlags(const Flags& flags, v1::TrainingSettings& settings) {
  v1::Grid& grid = *settings.mutable_grid();
  flags.AddOption("--grid", "WxH", "Default: a square of about 5 * sqrt(rows) cells",
                  [&](const std::string& text) { return ParseGrid(text, grid); });
  AddEnumOption<v1::Lattice>(flags, "--lattice", "Default: rect",
                             [&](auto v) { grid.set_lattice(v); });
  flags.AddChoiceOption("--wrap", {"x", "y", "both"}, "Join opposite edges",
                        [&](std::size_t choice_index) {
                          grid.set_wrap_x(choice_index != 1);
                          grid.set_wrap_y(choice_index != 0);
                        });
  AddEnumOption<v1::Metric>(flags, "--metric", "Default: euclidean",
                            [&](auto v) { settings.set_metric(v); });
  AddEnumOption<v1::Scaling>(flags, "--scale", "Default: zscore, or none for the cosine metric",
                             [&](auto v) { settings.set_scaling(v); });
  flags.AddRepeatedOption(
      "--feature-weight", "COL=X", "A feature's weight in the distance",
      [&](const std::string& text) { return ParseFeatureWeight(text, settings); });
}

void AddAlgorithmFlags(const Flags& flags, TrainArguments& arguments) {
  v1::TrainingSettings& settings = *arguments.request.mutable_settings();
  AddEnumOption<v1::Algorithm>(flags, "--algorithm", "Default: batch",
                               [&](auto v) { settings.set_algorithm(v); });
  flags.AddNumericOption<uint32_t>("--epochs", "Passes over the rows",
                                   [&](auto n) { settings.set_epochs(n); });
  flags.AddNumericOption<uint64_t>("--steps",
                                   "Online and competitive steps (default: epochs * rows)",
                                   [&](auto n) { settings.set_steps(n); });
  flags.AddNumericOption<double>("--min-improvement",
                                 "Stop once an epoch lowers QE by less than this fraction",
                                 [&](auto x) { settings.set_min_improvement(x); });
  AddEnumOption<v1::Neighbourhood>(flags, "--neighborhood,--neighbourhood",
                                   "Default: gaussian, or cut-gaussian online",
                                   [&](auto v) { settings.set_neighbourhood(v); });
  AddScheduleFlags(flags, "--sigma", "The neighbourhood's radius in cells",
                   *settings.mutable_sigma());
  AddScheduleFlags(flags, "--learning-rate", "For online and competitive training",
                   *settings.mutable_learning_rate());
  AddEnumOption<v1::RowOrder>(flags, "--row-order", "Default: random",
                              [&](auto v) { settings.set_row_order(v); });
  flags.AddSwitch("--all-rows", "Use every row in every batch epoch, not a sample in early ones",
                  [&] { settings.set_all_rows(true); });
  AddEnumOption<v1::Start>(flags, "--start",
                           "The codebook initialization method (default: principal-plane)",
                           [&](auto v) { settings.set_start(v); });
  flags.AddOption("--start-cells", "FILE",
                  "Initialize the codebook from a table with one cell per row",
                  MakeStringParser(arguments.start_cells_path));
  flags.AddOption("--start-model", "NAME", "Initialize the codebook from this model",
                  MakeUtf8Parser(*settings.mutable_start_model()));
  flags.AddNumericOption<uint64_t>("--seed", "Default: 0", [&](auto n) { settings.set_seed(n); });
}

}  // namespace

Flags::Parser MakeStringParser(std::string& field) {
  return [&field](const std::string& text) {
    field = text;
    return absl::OkStatus();
  };
}

Flags::Parser MakeListParser(std::vector<std::string>& list) {
  return [&list](const std::string& text) { return MakeStringParser(list.emplace_back())(text); };
}

Flags::Parser MakeUtf8Parser(std::string& field) {
  return [&field](const std::string& text) {
    return IsUtf8(text) ? MakeStringParser(field)(text)
                        : InvalidArgumentErrorf("{} is not UTF-8", QuoteExcerpt(text));
  };
}

void AddScoringFlags(const Flags& flags, v1::ScoringSettings& scoring) {
  AddThresholdFlags(flags, scoring);
  flags.AddNumericOption<double>("--contamination",
                                 "The fraction of the rows known to be anomalous",
                                 [&](auto x) { scoring.set_contamination(x); });
}

void AddWeightsFlag(const Flags& flags, TableArguments& table) {
  flags.AddOption("--weights", "COL", "The column of row weights",
                  MakeStringParser(table.roles.weight));
}

void AddLabelFlag(const Flags& flags, TableArguments& table) {
  flags.AddOption("--label", "COL", "The column of class labels",
                  MakeStringParser(table.roles.label));
}

void AddTableFormatFlags(const Flags& command, TableArguments& table) {
  command.AddRepeatedOption("--ignore", "COL", "Exclude this column",
                            MakeListParser(table.roles.ignored));
  TableFormat& format = table.format;
  const Flags flags = command.WithHelpGroup("Text tables (default: detected from the file)");
  flags.AddOption("--separator", "CHAR|tab|space", "The field separator",
                  [&](const std::string& text) { return ParseSeparator(text, format.separator); });
  flags.AddChoiceOption(
      "--decimal", {"point", "comma"}, "The decimal mark",
      [&](std::size_t choice_index) { format.decimal_mark = choice_index == 0 ? '.' : ','; });
  flags.AddSwitch("--header", "The table starts with column names",
                  [&] { format.has_header = true; });
  flags.AddSwitch("--no-header", "The table has no header", [&] { format.has_header = false; });
  flags.AddOption("--columns", "COL,COL,...",
                  "The column names, in order, of a table without a header",
                  [&](const std::string& text) {
                    format.column_names = SplitNameList(text);
                    return absl::OkStatus();
                  });
  flags.AddSwitch("--units-row", "Skip a line of units under the header",
                  [&] { format.has_units_row = true; });
  flags.AddNumericOption<std::size_t>("--skip", "The number of leading lines to skip",
                                      [&](auto n) { format.skip_line_count = n; });
  flags.AddOption("--encoding", "NAME", "The encoding of a file that is not UTF-8, such as latin1",
                  MakeStringParser(format.encoding));
  flags.AddRepeatedOption("--missing", "TEXT", "An additional token for a missing value",
                          MakeListParser(format.missing_tokens));
}

void AddTrainingFlags(const Flags& flags, TrainArguments& arguments) {
  AddLabelFlag(flags, arguments.table);
  AddWeightsFlag(flags, arguments.table);
  ForcedFeatures& forced = arguments.table.roles.forced;
  flags.AddRepeatedOption("--keep", "COL",
                          "Train on a column that looks like a counter or timestamp",
                          MakeListParser(forced.kept));
  flags.AddRepeatedOption("--categorical", "COL",
                          "Read a column as categories, such as status codes",
                          MakeListParser(forced.categorical));
  flags.AddRepeatedOption("--numeric", "COL",
                          "Read a column as numbers; other text in it is an error",
                          MakeListParser(forced.numeric));
  flags.AddRepeatedOption("--transform", "COL=none|log",
                          "A numeric column's transform (default: log if heavy-tailed)",
                          [&](const std::string& text) {
                            return ParseTransform(text, *arguments.request.mutable_settings());
                          });
  AddMapFlags(flags.WithHelpGroup("Map"), *arguments.request.mutable_settings());
  AddAlgorithmFlags(flags.WithHelpGroup("Training"), arguments);
  AddScoringFlags(flags.WithHelpGroup("Anomaly scoring (default: --method local --rate 0.01)"),
                  *arguments.request.mutable_settings()->mutable_scoring());
}

void SetForcedFeatures(const ForcedFeatures& forced, v1::TrainingSettings& settings) {
  settings.mutable_keep_columns()->Assign(forced.kept.begin(), forced.kept.end());
  settings.mutable_categorical_columns()->Assign(forced.categorical.begin(),
                                                 forced.categorical.end());
  settings.mutable_numeric_columns()->Assign(forced.numeric.begin(), forced.numeric.end());
}

}  // namespace som::client
