#include "mpi/distributed_training.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <format>
#include <fstream>
#include <memory>
#include <utility>

#include "client/cli_common/console.h"
#include "client/cli_common/initial_codebook.h"
#include "client/cli_common/message_format.h"
#include "client/cli_common/progress.h"
#include "client/cli_common/training_flags.h"
#include "core/io/model_file.h"
#include "core/io/proto_util.h"
#include "core/training/settings_conversion.h"
#include "core/training/trainer.h"
#include "core/util/file_util.h"
#include "core/util/status.h"
#include "mpi/shard_reader.h"

namespace som::mpi {
namespace {

bool IsNonModelFile(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) return false;
  std::string header(64, '\0');
  std::ifstream file(path, std::ios::binary);
  return file.read(header.data(), std::ssize(header)).gcount() > 0 && !HasModelFileMagic(header);
}

// Runs before training, so that an invalid `path` does not waste a long run.
absl::Status ValidateOutputPath(const std::string& path) {
  if (path.empty() || path == "-" || std::filesystem::is_directory(path)) {
    return InvalidArgumentErrorf("--output must name the file to write the model to");
  }
  const std::filesystem::path output_directory = std::filesystem::absolute(path).parent_path();
  const auto is_writable = [](const auto& name) { return access(name.c_str(), W_OK) == 0; };
  if (!is_writable(output_directory) || (std::filesystem::exists(path) && !is_writable(path))) {
    return MakeErrnoError("write", path);
  }
  // The shell expands `-o part-*.csv` so that the model would overwrite the first shard.
  if (IsNonModelFile(path)) {
    return InvalidArgumentErrorf(
        "{} is not a model file and will not be overwritten; choose a different --output", path);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Model>> ReadStartModel(const std::string& path) {
  if (path.empty()) return nullptr;
  SOM_ASSIGN_OR_RETURN(const std::string contents, ReadFile(path));
  absl::StatusOr<Model> model = DecodeModel(contents);
  SOM_RETURN_IF_ERROR(AnnotateStatus(path, model.status()));
  return std::make_shared<const Model>(*std::move(model));
}

client::FeatureList ToFeatureList(const FeatureSchema& schema) {
  client::FeatureList features{.names = schema.features};
  for (std::size_t i = 0; i < schema.features.size(); ++i) {
    if (schema.is_categorical(i)) features.categorical_indices.push_back(i);
  }
  return features;
}

absl::StatusOr<DatasetBuilder> ReadTrainingRows(const TrainingJob& job,
                                                const MpiCommunicator& communicator) {
  v1::TrainingSettings settings = job.train_arguments.request.settings();
  SOM_ASSIGN_OR_RETURN(const auto start_model, ReadStartModel(settings.start_model()));
  SOM_ASSIGN_OR_RETURN(
      const ShardReader shard_reader,
      ShardReader::Open(job.input_paths, job.train_arguments.table,
                        start_model ? ToFeatureList(start_model->schema) : client::FeatureList(),
                        communicator));
  const client::FeatureList features = shard_reader.GetFeatureList();
  client::SetForcedFeatures(shard_reader.forced_features(), settings);
  if (!job.train_arguments.start_cells_path.empty()) {
    SOM_RETURN_IF_ERROR(client::ReadInitialCodebook(job.train_arguments.start_cells_path, features,
                                                    *settings.mutable_start_cells()));
  }
  SOM_ASSIGN_OR_RETURN(TrainingOptions options, ToTrainingOptions(settings));
  options.start_model = start_model;
  std::vector<TextColumn> text_columns;
  text_columns.reserve(features.categorical_indices.size());
  for (const std::size_t index : features.categorical_indices) {
    text_columns.push_back({.column = index});
  }
  const RowBatch header{
      .width = features.names.size(), .column_names = features.names, .text_columns = text_columns};
  SOM_ASSIGN_OR_RETURN(DatasetBuilder builder,
                       DatasetBuilder::Create(options, header, communicator));
  SOM_RETURN_IF_ERROR(shard_reader.ReadAllShards(builder));
  return builder;
}

// Prints progress as the JobEvent messages that a server would send.
class JobEventReporter {
 public:
  explicit JobEventReporter(bool print_json) : print_json_(print_json) {}

  double GetElapsedSeconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time_).count();
  }

  void ReportProgress(const TrainingProgress& progress) {
    event_.set_state(v1::JOB_STATE_RUNNING);
    event_.set_epoch(progress.epoch);
    event_.set_epochs(progress.epoch_count);
    event_.set_sigma(progress.metrics.sigma);
    event_.set_learning_rate(progress.metrics.learning_rate);
    if (progress.epoch > 0) event_.set_quantization_error(progress.metrics.quantization_error);
    event_.set_elapsed_seconds(GetElapsedSeconds());
    AppendToField(progress.warnings, event_.mutable_warnings());
    // A failure to print progress must not abort training.
    client::ReportJobEvent(event_, print_json_).IgnoreError();
    event_.clear_warnings();
    event_.set_index(event_.index() + 1);
  }

  absl::Status ReportSuccess(const std::string& path, const TrainingRecord& record,
                             double train_seconds) {
    event_.set_state(v1::JOB_STATE_SUCCEEDED);
    event_.set_quantization_error(record.quantization_error);
    event_.set_topographic_error(record.topographic_error);
    event_.set_elapsed_seconds(GetElapsedSeconds());
    event_.set_train_seconds(train_seconds);
    return client::PrintResult(print_json_, event_,
                               client::FormatTrainingSummary(
                                   std::format("{} on {} rows", path, record.row_count), event_));
  }

 private:
  bool print_json_;
  std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();
  v1::JobEvent event_;
};

}  // namespace

absl::Status RunDistributedTraining(const TrainingJob& job, const MpiCommunicator& communicator) {
  const bool is_root = communicator.rank() == 0;
  if (is_root) SOM_RETURN_IF_ERROR(ValidateOutputPath(job.output_path));
  SOM_ASSIGN_OR_RETURN(DatasetBuilder builder, ReadTrainingRows(job, communicator));

  JobEventReporter reporter(job.train_arguments.json);
  const auto report_progress = [&](const TrainingProgress& progress) {
    if (is_root) reporter.ReportProgress(progress);
  };
  SOM_ASSIGN_OR_RETURN(const Model model, TrainModel(std::move(builder), report_progress));
  // Training started when the slowest rank finished reading, so take the minimum elapsed time.
  const double train_seconds =
      std::ranges::min(communicator.AllGatherFlat(std::vector{reporter.GetElapsedSeconds()}));
  if (!is_root) return absl::OkStatus();
  SOM_RETURN_IF_ERROR(WriteOutputFile(job.output_path, EncodeModel(model)));
  return reporter.ReportSuccess(job.output_path, model.training, train_seconds);
}

}  // namespace som::mpi
