#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/inference/predictor.h"
#include "core/model/model.h"
#include "server/jobs/job_scheduler.h"
#include "server/registry/registry.h"
#include "server/util/memory_budget.h"

namespace som::server {

using StatusCode = absl::StatusCode;
using NameList = std::vector<std::string>;
using VersionNumbers = std::vector<std::uint64_t>;

inline const absl::Status kOkStatus;
inline const NameList kFeatures = {"a", "b", "c"};

// Succeeds if `status` has `code` and its message contains `substring`.
testing::AssertionResult StatusIs(const absl::Status& status, StatusCode code,
                                  std::string_view substring);
template <typename T>
testing::AssertionResult StatusIs(const absl::StatusOr<T>& result, StatusCode code,
                                  std::string_view substring) {
  return StatusIs(result.status(), code, substring);
}

class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

std::string ReadFileContents(const std::filesystem::path& path);
void OverwriteFile(const std::filesystem::path& path, std::string_view contents);

// Returns a request to train a 4x3 map on 60 labeled rows. Each feature's values depend only on its
// name and `seed`.
JobRequest MakeSmallJob(MemoryBudget& budget, std::string_view model_name, int seed = 0,
                        const NameList& features = kFeatures);
// Returns a request whose training runs until it is cancelled.
JobRequest MakeEndlessJob(MemoryBudget& budget, std::string_view model_name);
Model TrainSmallModel(int seed = 0, const NameList& features = kFeatures);

// Scores a fixed set of rows without column names, with features in `feature_order`.
Scores ScoreTestRows(const Predictor& predictor, const NameList& feature_order = kFeatures);
// Concatenates the scores, p-values, BMUs and distances from ScoreTestRows.
std::vector<double> ComputeOutputs(const Predictor& predictor,
                                   const NameList& feature_order = kFeatures);
std::vector<double> ComputeOutputs(const ModelHandle& handle,
                                   const NameList& feature_order = kFeatures);

VersionNumbers ListVersionNumbers(const Registry& registry, std::string_view name);

using Task = std::function<void()>;

// Runs `task` in a loop on a new thread until the returned thread is destroyed. Its oneTBB arena
// has one thread, because ThreadSanitizer cannot observe the synchronization in oneTBB.
std::jthread StartRepeatingTask(const Task& task);

// Provides a registry and a job scheduler in a temporary directory.
class RegistryTestBase : public testing::Test {
 protected:
  RegistryTestBase() { Restart(); }

  void Stop();
  // Reopens both with the current `options` and `scheduler_options`.
  void Restart();
  // Publishes a small model and returns its version number.
  std::uint64_t PublishModel(std::string_view name, int seed = 0,
                             const PublishOptions& publish_options = {});
  std::uint64_t GetServedVersion(std::string_view name) const {
    return registry->FindVersion(name).value()->number();
  }
  std::filesystem::path GetModelPath(std::string_view relative_path) const {
    return options.data_directory / "models" / relative_path;
  }

  TemporaryDirectory temporary_directory;
  MemoryBudget memory_budget{64 << 20};
  RegistryOptions options = {.data_directory = temporary_directory.path() / "data"};
  JobSchedulerOptions scheduler_options;
  std::unique_ptr<Registry> registry;
  std::unique_ptr<JobScheduler> scheduler;
};

}  // namespace som::server
