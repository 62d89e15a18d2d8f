// Also runs under ThreadSanitizer, so all handlers run through StartRepeatingTask or
// RunInBackground, in oneTBB arenas of one thread.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <format>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "core/io/proto_util.h"
#include "core/util/status.h"
#include "server/util/background_executor.h"
#include "server/util/logging.h"
#include "som/v1/lookup.pb.h"
#include "som/v1/model.pb.h"
#include "som/v1/monitoring.pb.h"
#include "som/v1/training.pb.h"
#include "som/v1/views.pb.h"
#include "tests/server/in_memory_call.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::NanSensitiveDoubleEq;
using testing::Pointwise;

// Two normal rows, an outlier, and a row that fails because all of its values are missing.
constexpr std::array<double, 12> kQueryValues = {0, 0.5, -1, 1, -0.25, 0, 90, 0, 0, NAN, NAN, NAN};
const RowBatch kQueryRows = {.values = std::span<const double>(kQueryValues), .width = 3};

std::string MakeQueryText(std::string_view model_name) {
  return std::format("model: '{}' rows {{ width: 3 doubles: {} }}", model_name, kQueryValues);
}

// The name "m" always has a served version, and the name "transient" is repeatedly deleted.
class HandlersConcurrencyTest : public RegistryTestBase {
 protected:
  HandlersConcurrencyTest() {
    static std::once_flag logging_flag;  // A second call, under --gtest_repeat, would throw.
    std::call_once(logging_flag, InitializeLogging, LogFormat::kText, "error");
    options.keep_versions = 100'000;  // Every response can be compared with its version.
    Restart();
    server.emplace(*registry, *scheduler, memory_budget);
  }

  // Returns the last response.
  template <typename Response>
  absl::StatusOr<Response> CallMethod(std::string_view name, const std::string& request) {
    InMemoryCall call(server->resources, name, {request});
    SOM_RETURN_IF_ERROR(call.Run());
    return call.GetResponses<Response>().back();
  }

  ModelHandle GetHandle(std::uint64_t version) const {
    return registry->FindVersion("m", version).value();
  }

  std::uint64_t TrainVersion(std::string_view model_name, int grid_width, bool staged = false) {
    const std::string request = std::format(
        "model: '{}' staged: {} settings {{ grid {{ width: {} height: 3 }} epochs: 2 }} {}",
        model_name, staged, grid_width, training_rows);
    return CallMethod<v1::JobEvent>("Train", request).value().version();
  }

  // The grid sizes differ, so that a drift window cannot fit the versions of another round.
  void ReplaceServedVersion(int round) {
    const std::uint64_t version = TrainVersion("m", 3 + round % 5, /*staged=*/true);
    const std::string request = std::format("model: 'm' version: {}", version);
    EXPECT_EQ(CallMethod<v1::ModelInfo>("Promote", request).value().version(), version);
    if (round % 2 == 0) {
      EXPECT_TRUE(CallMethod<v1::ModelInfo>("RollBack", "model: 'm'").value().served());
    }
  }

  template <typename Response>
  void DeriveVersion(std::string_view method_name, Origin origin, std::atomic<int>& success_count) {
    const auto response = CallMethod<Response>(method_name, "model: 'm' " + training_rows);
    if (absl::IsAborted(response.status())) return;  // Its parent is no longer served.
    EXPECT_EQ(GetHandle(response.value().version())->metadata().origin, origin);
    ++success_count;
  }

  void CheckScores(bool is_counted) {
    const std::string request = std::format("{} uncounted: {}", MakeQueryText("m"), !is_counted);
    const auto response = CallMethod<v1::ScoreResponse>("Score", request).value();
    const Scores expected =
        GetHandle(response.version())->predictor().ScoreRows(kQueryRows).value();
    EXPECT_EQ(ToVector(response.cells()), expected.cells);
    EXPECT_THAT(response.scores(), Pointwise(NanSensitiveDoubleEq(), expected.scores));
    EXPECT_THAT(response.p_values(), Pointwise(NanSensitiveDoubleEq(), expected.p_values));
    ++score_count;
    if (!is_counted) return;
    ++counted_score_count;
    alarm_count += std::ranges::count(response.is_anomaly(), true) - response.errors_size();
  }

  void CheckLookup() {
    const auto response = CallMethod<v1::FindBmuResponse>("FindBmu", MakeQueryText("m")).value();
    const BmuResults expected =
        GetHandle(response.version())->predictor().FindBmus(kQueryRows).value();
    EXPECT_EQ(ToVector(response.cells()), expected.cells);
    EXPECT_THAT(response.distances(), Pointwise(NanSensitiveDoubleEq(), expected.distances));
    ++lookup_count;
  }

  void CheckDrift() {
    const auto response = CallMethod<v1::GetDriftResponse>("GetDrift", "model: 'm'").value();
    EXPECT_EQ(response.live_hits_size(), GetHandle(response.version())->model().grid.cell_count());
    EXPECT_EQ(std::ranges::fold_left(response.live_hits(), 0.0, std::plus()), response.rows());
  }

  void CheckClusters() {
    const auto response =
        CallMethod<v1::GetClustersResponse>("GetClusters", "model: 'm' count: 2").value();
    const Clustering expected = FindClusters(GetHandle(response.version())->model(), 2).value();
    EXPECT_THAT(response.cell_clusters(), testing::ElementsAreArray(expected.cell_clusters));
  }

  void CheckMetrics() {
    EXPECT_THAT(server->backend.metrics->RenderText(*registry, *scheduler, memory_budget),
                HasSubstr(R"(somd_drift_window_rows{model="m"})"));
  }

  void TrainAndDeleteTransientModel() {
    TrainVersion("transient", /*grid_width=*/4);
    EXPECT_EQ(CallMethod<v1::DeleteModelResponse>("DeleteModel", "model: 'transient'").status(),
              kOkStatus);
  }

  void ScoreTransientModel() {
    EXPECT_THAT(CallMethod<v1::ScoreResponse>("Score", MakeQueryText("transient")).status().code(),
                AnyOf(StatusCode::kOk, StatusCode::kNotFound));
  }

  void CheckCounters() const {
    const ModelHandle handle = GetHandle(0);
    const ModelCounters& counters = handle.runtime_state->counters();
    EXPECT_EQ(counters.scored_row_count, score_count * kQueryRows.size());
    EXPECT_EQ(counters.bmu_row_count, lookup_count * kQueryRows.size());
    EXPECT_EQ(counters.failed_row_count, score_count + lookup_count);
    EXPECT_EQ(counters.monitored_row_count, counted_score_count * (kQueryRows.size() - 1));
    EXPECT_EQ(counters.alarm_count, alarm_count);
  }

  const std::string training_rows = MakeRowsText(60);
  std::optional<InMemoryServer> server;
  std::atomic<std::uint64_t> score_count = 0;
  std::atomic<std::uint64_t> counted_score_count = 0;
  std::atomic<std::uint64_t> lookup_count = 0;
  std::atomic<std::uint64_t> alarm_count = 0;
};

TEST_F(HandlersConcurrencyTest, ResponsesMatchTheirVersionsAndCountersAreExact) {
  constexpr int kMinRoundCount = 20;
  std::atomic<int> learn_count = 0;
  std::atomic<int> recalibration_count = 0;
  const std::vector<Task> tasks = {
      [&] { CheckScores(/*is_counted=*/true); },
      [&] { CheckScores(/*is_counted=*/true); },
      [&] { CheckScores(/*is_counted=*/false); },
      [&] { CheckLookup(); },
      [&] { CheckDrift(); },
      [&] { CheckClusters(); },
      [&] { CheckMetrics(); },
      [&] { DeriveVersion<v1::LearnResponse>("Learn", Origin::kLearned, learn_count); },
      [&] {
        DeriveVersion<v1::ModelInfo>("Recalibrate", Origin::kRecalibrated, recalibration_count);
      },
      [&] { TrainAndDeleteTransientModel(); },
      [&] { ScoreTransientModel(); },
  };
  const auto run_rounds = [&] {
    TrainVersion("m", /*grid_width=*/4);
    std::vector<std::jthread> threads;
    threads.reserve(std::size(tasks));
    for (const Task& task : tasks) threads.push_back(StartRepeatingTask(task));
    for (int round = 0; !HasFailure(); ++round) {
      if (round >= kMinRoundCount && learn_count > 0 && recalibration_count > 0) break;
      ReplaceServedVersion(round);
    }
    return absl::OkStatus();
  };
  ASSERT_EQ(RunInBackground(1, run_rounds), kOkStatus);

  CheckCounters();
  EXPECT_TRUE(server->admission_controller.is_idle());
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  EXPECT_EQ(memory_budget.used_bytes(), 0);
}

}  // namespace
}  // namespace som::server
