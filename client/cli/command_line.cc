#include "client/cli/command_line.h"

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli_common/training_flags.h"

namespace som::client {
namespace {

using std::uint32_t;
using std::uint64_t;

// A command's flags and the arguments that they populate.
template <typename Args>
struct CommandBuilder {
  Flags flags;
  Args& arguments;

  const CommandBuilder& AddNameArgument() const {
    flags.AddPositional("NAME", "The model name", MakeUtf8Parser(arguments.model));
    return *this;
  }

  const CommandBuilder& AddJobArgument() const {
    flags.AddPositional("JOB", "The job ID, as listed by `som jobs`",
                        MakeUtf8Parser(arguments.job_id));
    return *this;
  }

  const CommandBuilder& AddVersionFlag() const {
    flags.AddNumericOption<uint64_t>("--version", "Use this version, not the served one",
                                     [&arguments = arguments](auto n) { arguments.version = n; });
    return *this;
  }

  const CommandBuilder& AddJsonFlag() const {
    flags.AddSwitch("--json", "Print JSON", [&arguments = arguments] { arguments.json = true; });
    return *this;
  }

  const CommandBuilder& AddOutputFlag() const {
    arguments.path = "-";
    flags.AddOption("-o,--output", "FILE", "Write to this file, not standard output",
                    MakeStringParser(arguments.path));
    return *this;
  }
};

// Declares commands in one help group.
struct CommandGroup {
  Flags flags;
  Invocation& invocation;

  template <typename Args>
  CommandBuilder<Args> AddCommand(const std::string& name,
                                  absl::Status (*run)(const Client&, const Args&),
                                  const std::string& description) const {
    const auto arguments = std::make_shared<Args>();
    const auto on_selected = [&selected_run = invocation.run, run, arguments] {
      selected_run = [run, arguments](const Client& client) { return run(client, *arguments); };
    };
    return {flags.AddCommand(name, description, on_selected), *arguments};
  }
};

void AddConnectionFlags(const Flags& flags, Options& options) {
  flags.AddOption("--server", "HOST:PORT",
                  "The server address; IP:PORT,IP:PORT or dns:///NAME:PORT enables load balancing "
                  "(default: $SOM_SERVER, or 127.0.0.1:50051)",
                  MakeStringParser(options.server));
  flags.AddOption(
      "--timeout", "SECONDS", "Timeout for each response (default: 60)",
      [&](const std::string& text) {
        SOM_ASSIGN_OR_RETURN(const double seconds, ParseNumericArgument<double>(text));
        if (std::isnan(seconds) || seconds <= 0 || seconds > 1e7) {
          return InvalidArgumentErrorf("must be in (0, 1e7], got {}", QuoteExcerpt(text));
        }
        options.timeout =
            std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
        return absl::OkStatus();
      });
  flags.AddNumericOption<std::uint16_t>("--retries",
                                        "Retries while the server is unavailable (default: 4)",
                                        [&](auto n) { options.retries = n; });
  flags.AddOption("--token-file", "FILE",
                  "A bearer token (default: $SOM_TOKEN_FILE, or $SOM_TOKEN itself)",
                  MakeStringParser(options.token_file));
  flags.AddSwitch("--allow-plaintext-token",
                  "Allow sending the token to a non-loopback address without TLS",
                  [&] { options.allow_plaintext_token = true; });
  flags.AddSwitch("--tls", "Use TLS; each option below implies it", [&] { options.tls = true; });
  flags.AddOption("--tls-ca", "FILE",
                  "Certificates to trust (default: $SOM_TLS_CA, or the system's)",
                  MakeStringParser(options.tls_ca_file));
  flags.AddOption("--tls-cert", "FILE", "This client's certificate (default: $SOM_TLS_CERT)",
                  MakeStringParser(options.tls_cert_file));
  flags.AddOption("--tls-key", "FILE", "This client's private key (default: $SOM_TLS_KEY)",
                  MakeStringParser(options.tls_key_file));
  flags.AddOption("--tls-server-name", "HOST", "The name in the server's certificate",
                  MakeStringParser(options.tls_server_name));
}

void AddTableArguments(const Flags& command, TableArguments& table) {
  command.AddPositional(
      "FILE", "A CSV or other text table, JSON Lines, a .npy array, or - for standard input",
      MakeStringParser(table.path));
  AddTableFormatFlags(command, table);
}

template <typename Request>
void AddPublishFlags(const Flags& flags, Request& request) {
  flags.AddSwitch("--staged", "Do not serve the version until `som promote`",
                  [&] { request.set_staged(true); });
  if constexpr (requires { request.set_allow_new_features(true); }) {
    flags.AddSwitch("--allow-new-features", "Allow features that differ from the served version's",
                    [&] { request.set_allow_new_features(true); });
  }
}

void AddTrainCommand(const CommandGroup& group) {
  const auto [flags, arguments] =
      group.AddCommand("train", RunTrain, "Train a map, and serve it as NAME's next version")
          .AddNameArgument()
          .AddJsonFlag();
  flags.AddSwitch("--detach", "Print the job ID and exit once the job is queued",
                  [&] { arguments.detach = true; });
  AddPublishFlags(flags, arguments.request);
  flags.AddOption("--request-id", "TEXT",
                  "Idempotency key: repeating the command with this ID does not train again",
                  MakeUtf8Parser(*arguments.request.mutable_request_id()));
  AddTrainingFlags(flags, arguments);
  AddTableArguments(flags, arguments.table);
  flags.SetFooter(
      "Text columns are categorical. Dates, indexes, counters, identifiers and free text are\n"
      "excluded and reported.\n"
      "Ctrl-C cancels the job.\n"
      "Example: som train iris iris.csv --label species --grid 8x8");
}

void AddLookupFlags(const Flags& flags, LookupArguments& arguments) {
  flags.AddRepeatedOption("--pass", "COL", "Copy this column to the output",
                          MakeListParser(arguments.table.roles.passthrough));
  flags.AddSwitch("--strict", "Exit non-zero if any row failed", [&] { arguments.strict = true; });
  AddTableArguments(flags, arguments.table);
}

void AddBmuCommand(const CommandGroup& group) {
  const auto [flags, arguments] =
      group.AddCommand("bmu", RunBmu, "Find each row's best-matching cell")
          .AddNameArgument()
          .AddVersionFlag();
  v1::FindBmuRequest& request = arguments.request;
  flags.AddNumericOption<uint32_t>("-k,--k", "Find the N nearest cells",
                                   [&](auto n) { request.set_k(n); });
  flags.AddNumericOption<double>("--max-distance",
                                 "Report cell -1 for a row whose distance exceeds X",
                                 [&](auto x) { request.set_max_distance(x); });
  flags.AddOption("--max-angle", "DEGREES", "Like --max-distance, as an angle, for cosine models",
                  [&](const std::string& text) {
                    if (request.has_max_distance()) {
                      return InvalidArgumentErrorf("cannot be combined with --max-distance");
                    }
                    SOM_ASSIGN_OR_RETURN(const double degrees, ParseNumericArgument<double>(text));
                    request.set_max_angle(degrees);
                    return absl::OkStatus();
                  });
  flags.AddSwitch("--classify", "Add each row's label", [&] { request.set_classify(true); });
  flags.AddOptionalValueSwitch(
      "--clusters", "0", "Add each row's cluster, out of N clusters (default: automatic)",
      [&](const std::string& text) {
        SOM_ASSIGN_OR_RETURN(const uint32_t cluster_count, ParseNumericArgument<uint32_t>(text));
        request.set_clusters(cluster_count);
        return absl::OkStatus();
      });
  AddLookupFlags(flags, arguments);
  flags.SetFooter(
      "Prints CSV: cell, x, y, distance, error. An invalid row only sets its error column.\n"
      "Example: som bmu iris new.csv --classify --pass id");
}

void AddScoreCommand(const CommandGroup& group) {
  const auto [flags, arguments] =
      group.AddCommand("score", RunScore, "Compute each row's anomaly score")
          .AddNameArgument()
          .AddVersionFlag();
  AddThresholdFlags(flags, arguments.request);
  flags.AddNumericOption<uint32_t>("--explain", "Report the N features that deviate most",
                                   [&](auto n) { arguments.request.set_explain(n); });
  flags.AddSwitch("--count", "Include the rows in drift statistics (default for a pipe on -)",
                  [&] { arguments.count_for_drift = true; });
  flags.AddSwitch("--no-count", "Exclude the rows from drift statistics (default for a file)",
                  [&] { arguments.count_for_drift = false; });
  AddLookupFlags(flags, arguments);
  flags.SetFooter(
      "Prints CSV: score, p_value, is_anomaly, cell, hits, rarity, distance, error.\n"
      "An invalid row only sets its error column. A pipe is scored line by line.\n"
      "Example: tail -n +1 -f traffic.csv | som score traffic - --explain 3");
}

void AddJobCommands(const CommandGroup& group) {
  group.AddCommand("jobs", RunJobs, "List training jobs").AddJsonFlag();
  const auto [flags, arguments] =
      group.AddCommand("watch", RunWatch, "Show a job's progress until it finishes")
          .AddJobArgument()
          .AddJsonFlag();
  flags.AddNumericOption<uint64_t>("--from", "Start at this event",
                                   [&](auto n) { arguments.from_event = n; });
  flags.SetFooter("Ctrl-C stops watching, and leaves the job running.");
  group.AddCommand("cancel", RunCancel, "Cancel a job").AddJobArgument().AddJsonFlag();
}

void AddEvaluateCommand(const CommandGroup& group) {
  const auto [flags, arguments] =
      group.AddCommand("evaluate", RunEvaluate, "Compute a model's quality metrics on a table")
          .AddNameArgument()
          .AddVersionFlag()
          .AddJsonFlag();
  AddLabelFlag(flags, arguments.table);
  AddWeightsFlag(flags, arguments.table);
  AddTableArguments(flags, arguments.table);
}

void AddPlotCommand(const CommandGroup& group) {
  const auto [flags, arguments] = group.AddCommand("plot", RunPlot, "Render a view of the map")
                                      .AddNameArgument()
                                      .AddVersionFlag()
                                      .AddOutputFlag();
  v1::GetViewRequest& view = *arguments.request.mutable_view();
  AddEnumOption<v1::View>(flags, "VIEW,--view", "Default: umatrix",
                          [&](auto v) { view.set_view(v); });
  flags.AddOption("--feature", "COL", "The feature for the plane view",
                  MakeUtf8Parser(*view.mutable_feature()));
  flags.AddNumericOption<uint32_t>("--clusters", "The number of clusters (default: automatic)",
                                   [&](auto n) { view.set_clusters(n); });
  flags.AddChoiceOption("--format", {"svg", "terminal", "csv"},
                        "Default: terminal if the output is a terminal, otherwise svg",
                        [&](std::size_t choice_index) {
                          arguments.format = static_cast<PlotArguments::Format>(choice_index + 1);
                        });
  flags.AddNumericOption<uint32_t>("--width", "Characters per line in the terminal format",
                                   [&](auto n) { arguments.request.set_columns(n); });
  flags.SetFooter("Example: som plot iris plane --feature petal_length -o plane.svg");
}

void AddViewCommands(const CommandGroup& group) {
  const auto cells =
      group.AddCommand("cells", RunCells, "Print the cells as CSV, in original units")
          .AddNameArgument()
          .AddVersionFlag();
  cells.flags.AddSwitch(
      "--labels", "Add each cell's label",
      [&include_labels = cells.arguments.include_labels] { include_labels = true; });
  const auto add_cluster_count_flag = [](const CommandBuilder<ClustersArguments>& command,
                                         const std::string& names) {
    command.flags.AddNumericOption<uint32_t>(
        names, "The number of clusters (default: automatic)",
        [&cluster_count = command.arguments.cluster_count](auto n) { cluster_count = n; });
  };
  add_cluster_count_flag(group
                             .AddCommand("clusters", RunClusters,
                                         "Cluster the cells and list the distinguishing features")
                             .AddNameArgument()
                             .AddVersionFlag()
                             .AddJsonFlag(),
                         "--clusters,--count");
  AddPlotCommand(group);
  add_cluster_count_flag(
      group.AddCommand("report", RunReport, "Write one HTML page with every view")
          .AddNameArgument()
          .AddVersionFlag()
          .AddOutputFlag(),
      "--clusters");
}

void AddLearnCommand(const CommandGroup& group) {
  const auto [flags, arguments] =
      group.AddCommand("learn", RunLearn, "Update the served version from new rows")
          .AddNameArgument()
          .AddJsonFlag();
  v1::LearnRequest& request = arguments.request;
  flags.AddNumericOption<double>("--half-life",
                                 "The number of new rows that halves an old row's weight",
                                 [&](auto x) { request.set_half_life_rows(x); });
  flags.AddNumericOption<uint64_t>("--publish-every", "Rows between versions (default: 10000)",
                                   [&](auto n) { request.set_publish_every_rows(n); });
  flags.AddSwitch("--accept-flagged",
                  "Learn from flagged rows too, such as after a distribution shift",
                  [&] { request.set_accept_flagged(true); });
  AddWeightsFlag(flags, arguments.table);
  AddTableArguments(flags, arguments.table);
}

void AddRecalibrateCommand(const CommandGroup& group) {
  const auto [flags, arguments] =
      group
          .AddCommand("recalibrate", RunRecalibrate,
                      "Recompute the threshold from new rows, keeping the codebook")
          .AddNameArgument()
          .AddVersionFlag()
          .AddJsonFlag();
  AddScoringFlags(flags, *arguments.request.mutable_scoring());
  AddPublishFlags(flags, arguments.request);
  AddWeightsFlag(flags, arguments.table);
  AddTableArguments(flags, arguments.table);
}

void AddExportCommand(const CommandGroup& group) {
  const auto [flags, arguments] = group.AddCommand("export", RunExport, "Write a model to a file")
                                      .AddNameArgument()
                                      .AddVersionFlag();
  arguments.path = "-";
  flags.AddOption("FILE,-o,--output", "", "Default: standard output",
                  MakeStringParser(arguments.path));
  AddEnumOption<v1::ModelFormat>(flags, "--format",
                                 "Default: cod (SOM_PAK) for *.cod, and otherwise somd",
                                 [&](auto v) { arguments.request.set_format(v); });
}

void AddImportCommand(const CommandGroup& group) {
  const auto [flags, arguments] =
      group.AddCommand("import", RunImport, "Import a model file as NAME's next version")
          .AddNameArgument()
          .AddJsonFlag();
  flags.AddPositional("FILE", "An exported model, a SOM_PAK codebook, or -",
                      MakeStringParser(arguments.path));
  AddEnumOption<v1::ModelFormat>(flags, "--format", "Default: detected from the file",
                                 [&](auto v) { arguments.request.set_format(v); });
  AddPublishFlags(flags, arguments.request);
}

void AddModelCommands(const CommandGroup& group) {
  group.AddCommand("list", RunList, "List the models").AddJsonFlag();
  group.AddCommand("describe", RunDescribe, "Show a model's features, metrics and settings")
      .AddNameArgument()
      .AddVersionFlag()
      .AddJsonFlag();
  group.AddCommand("versions", RunVersions, "List a model's versions")
      .AddNameArgument()
      .AddJsonFlag();
  const auto promote =
      group.AddCommand("promote", RunPromote, "Serve a version").AddNameArgument().AddJsonFlag();
  promote.flags.AddNumericOption<uint64_t>(
      "VERSION,--version", "Default: the one just staged, or the newest",
      [&version = promote.arguments.version](auto n) { version = n; });
  group.AddCommand("rollback", RunRollBack, "Serve the previously served version")
      .AddNameArgument()
      .AddJsonFlag();
  AddExportCommand(group);
  AddImportCommand(group);
  group.AddCommand("delete", RunDelete, "Delete a model with all its versions").AddNameArgument();
  group.AddCommand("health", RunHealth, "Exit with 0 if the server is serving; requires no token");
}

}  // namespace

Flags DeclareCommandLine(Invocation& invocation) {
  Flags som("som", "Trains and uses self-organizing maps on a somd server.", SOM_VERSION);
  const auto make_group = [&](const char* help_group) {
    return CommandGroup{som.WithHelpGroup(help_group), invocation};
  };
  AddConnectionFlags(som, invocation.options);

  AddTrainCommand(make_group("Training"));
  AddJobCommands(make_group("Training"));
  AddBmuCommand(make_group("Inference"));
  AddScoreCommand(make_group("Inference"));
  AddEvaluateCommand(make_group("Inference"));
  AddViewCommands(make_group("Analysis"));
  make_group("Monitoring and updates")
      .AddCommand("drift", RunDrift, "Compare recent scoring with training")
      .AddNameArgument()
      .AddJsonFlag();
  AddLearnCommand(make_group("Monitoring and updates"));
  AddRecalibrateCommand(make_group("Monitoring and updates"));
  AddModelCommands(make_group("Model management"));
  som.SetFooter("`som COMMAND --help` lists a command's options.");
  return som;
}

}  // namespace som::client
