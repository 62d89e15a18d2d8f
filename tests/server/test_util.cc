#include "tests/server/test_util.h"

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <random>
#include <span>
#include <sstream>
#include <utility>

#include "core/training/trainer.h"
#include "core/util/status.h"
#include "server/util/background_executor.h"

namespace som::server {
namespace {

constexpr std::size_t kTestRowCount = 60;

std::vector<double> GenerateTestRows(int seed, const NameList& features) {
  std::vector<double> values(kTestRowCount * features.size());
  for (std::size_t column = 0; column < features.size(); ++column) {
    const int first_character = static_cast<unsigned char>(features[column].front());
    std::mt19937 generator(1000 * seed + first_character);
    std::normal_distribution<double> normal(100.0 * first_character, first_character % 7 + 1);
    for (std::size_t row = 0; row < kTestRowCount; ++row) {
      values[row * features.size() + column] = normal(generator);
    }
  }
  return values;
}

JobRequest MakeJobRequest(MemoryBudget& budget, std::string_view model_name, int seed,
                          const NameList& features, const TrainingOptions& options) {
  const std::vector<double> values = GenerateTestRows(seed, features);
  std::vector<std::string_view> labels(kTestRowCount, "plain");
  for (std::size_t row = 0; row < kTestRowCount; row += 3) labels[row] = "größer";
  DatasetBuilder rows = DatasetBuilder::Create(options).value();
  EXPECT_EQ(rows.AddRows({.values = std::span(values),
                          .width = features.size(),
                          .column_names = features,
                          .labels = labels}),
            kOkStatus);
  return {.model_name = std::string(model_name),
          .options = options,
          .rows = std::move(rows),
          .column_count = features.size(),
          .reservation = MemoryReservation(budget)};
}

}  // namespace

testing::AssertionResult StatusIs(const absl::Status& status, StatusCode code,
                                  std::string_view substring) {
  if (status.code() == code && GetMessage(status).contains(substring)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << status;
}

TemporaryDirectory::TemporaryDirectory() {
  std::string path_template = std::filesystem::temp_directory_path() / "somd-test-XXXXXX";
  if (mkdtemp(path_template.data()) == nullptr) std::abort();
  path_ = std::filesystem::canonical(path_template);
}

std::string ReadFileContents(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

void OverwriteFile(const std::filesystem::path& path, std::string_view contents) {
  std::ofstream(path, std::ios::binary) << contents;
}

JobRequest MakeSmallJob(MemoryBudget& budget, std::string_view model_name, int seed,
                        const NameList& features) {
  return MakeJobRequest(budget, model_name, seed, features, {.width = 4, .height = 3, .epochs = 3});
}

JobRequest MakeEndlessJob(MemoryBudget& budget, std::string_view model_name) {
  return MakeJobRequest(
      budget, model_name, 0, kFeatures,
      {.width = 4, .height = 3, .algorithm = Algorithm::kOnline, .steps = 1'000'000'000'000});
}

Model TrainSmallModel(int seed, const NameList& features) {
  MemoryBudget budget;
  JobRequest request = MakeSmallJob(budget, "", seed, features);
  Model model;
  const auto train_model = [&]() -> absl::Status {
    SOM_ASSIGN_OR_RETURN(model, TrainModel(std::move(request.rows)));
    return absl::OkStatus();
  };
  EXPECT_EQ(RunInBackground(1, train_model), kOkStatus);
  return model;
}

Scores ScoreTestRows(const Predictor& predictor, const NameList& feature_order) {
  const std::vector<double> values = GenerateTestRows(-1, feature_order);
  return predictor.ScoreRows({.values = std::span(values), .width = feature_order.size()}).value();
}

std::vector<double> ComputeOutputs(const Predictor& predictor, const NameList& feature_order) {
  const Scores scores = ScoreTestRows(predictor, feature_order);
  std::vector<double> outputs = scores.scores;
  outputs.append_range(scores.p_values);
  outputs.append_range(scores.cells);
  outputs.append_range(scores.distances);
  return outputs;
}

std::vector<double> ComputeOutputs(const ModelHandle& handle, const NameList& feature_order) {
  return ComputeOutputs(handle->predictor(), feature_order);
}

VersionNumbers ListVersionNumbers(const Registry& registry, std::string_view name) {
  VersionNumbers numbers;
  for (const ModelHandle& handle : registry.ListVersions(name).value()) {
    numbers.push_back(handle->number());
  }
  return numbers;
}

std::jthread StartRepeatingTask(const Task& task) {
  return std::jthread([task](const std::stop_token& stop) {
    const auto run_loop = [&] {
      do {
        task();
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      } while (!stop.stop_requested());
      return absl::OkStatus();
    };
    EXPECT_EQ(RunInBackground(1, run_loop), kOkStatus);
  });
}

void RegistryTestBase::Stop() {
  scheduler.reset();
  registry.reset();
}

void RegistryTestBase::Restart() {
  Stop();
  registry = Registry::Open(options, memory_budget).value();
  scheduler = JobScheduler::Open(*registry, scheduler_options).value();
}

std::uint64_t RegistryTestBase::PublishModel(std::string_view name, int seed,
                                             const PublishOptions& publish_options) {
  return registry->Publish(name, TrainSmallModel(seed), publish_options).value()->number();
}

}  // namespace som::server
