// Fuzzes the RPC handlers with mutated requests, model files and codebooks.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <format>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "core/inference/bmu_lookup.h"
#include "core/io/file_format.h"
#include "core/io/model_file.h"
#include "core/io/som_pak.h"
#include "server/handlers/method_table.h"
#include "server/util/logging.h"
#include "som/v1/lookup.pb.h"
#include "som/v1/stored.pb.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/server/in_memory_call.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

using google::protobuf::Message;

constexpr FileKind kModelKind = {.magic = "SOMDMODL", .max_format_version = 2};

constexpr std::array kTrainingSettings = {
    "grid { width: 4 height: 3 } epochs: 2",
    "grid { width: 3 height: 4 lattice: LATTICE_HEX wrap_y: true } metric: METRIC_COSINE epochs: 2 "
    "scoring { method: SCORE_METHOD_COMBINED }",
    "grid { width: 5 height: 1 wrap_x: true } metric: METRIC_MANHATTAN scaling: SCALING_ROBUST "
    "algorithm: ALGORITHM_ONLINE epochs: 2 feature_weights { key: 'a' value: 2 }",
};

std::string MakeTrainRequestText(std::string_view settings) {
  return std::format("model: 'm' settings {{ {} }} {}", settings, MakeRowsText(40));
}

std::string MakeMixedTrainRequestText() {
  return "model: 'mixed' settings { grid { width: 4 height: 3 } epochs: 2 categorical_columns: 'c' "
         "transforms { key: 'a' value: TRANSFORM_LOG } } " +
         MakeMixedRowsText(100);
}

// Returns valid scripts by method name. They assume that `job` exists and that model "m" has two
// versions.
std::multimap<std::string_view, RequestScript> MakeValidScripts(const std::string& job) {
  const std::string model = "model: 'm' ";
  const std::string rows = MakeRowsText(30);
  const std::string rows_with_missing = "rows { width: 3 floats: [0, 1, 2, nan, 1, -1, 90, 0, 0] }";
  const std::string rows_with_text =
      "rows { width: 3 floats: [nan, 1, nan, nan, 9999, 7] "
      "text_columns { column: 0 values: ['1.5', '-'] } "
      "text_columns { column: 2 values: ['', 'GET'] indices: [1, 0] } }";
  const std::string start_cells = "start_cells { width: 3 doubles: [0, 1, 2, 2, 1, 0] }";
  const std::string tensor = "model_name: 'm' inputs { name: 'rows' datatype: 'FP32' shape: [1, 3]";
  return {
      {"Train", {MakeTrainRequestText(kTrainingSettings[0])}},
      {"Train", {MakeTrainRequestText(kTrainingSettings[1])}},
      {"Train", {MakeTrainRequestText("start_model: 'm' epochs: 1")}},
      {"TrainStream", {MakeTrainRequestText(kTrainingSettings[2]), rows_with_missing, rows}},
      {"TrainStream", {MakeTrainRequestText(start_cells), rows}},
      {"TrainStream", {MakeMixedTrainRequestText(), MakeMixedRowsText(10), rows_with_missing}},
      {"WatchJob", {std::format("job: '{}'", job)}},
      {"CancelJob", {std::format("job: '{}'", job)}},
      {"ListJobs", {""}},
      {"FindBmu", {model + "k: 2 clusters: 0 " + rows}},
      {"FindBmuStream",
       {model + "classify: true max_distance: 2 " + rows_with_missing, rows, rows_with_text}},
      {"Score", {model + "explain: 2 " + rows_with_missing}},
      {"Score", {model + "explain: 3 " + rows_with_text}},
      {"ScoreStream",
       {model + rows, rows_with_missing, model + "method: SCORE_METHOD_RARITY " + rows}},
      {"ListModels", {""}},
      {"GetModel", {model}},
      {"GetCells", {model}},
      {"DeleteModel", {model}},
      {"ListVersions", {model}},
      {"Promote", {model}},
      {"RollBack", {model}},
      {"ExportModel", {model + "format: MODEL_FORMAT_COD"}},
      {"ImportModel", {R"(model: 'n' data: '1 rect 2 1 bubble\n')", R"(data: '1 x\n2\n')"}},
      {"GetView", {model + "view: VIEW_PLANE feature: 'b'"}},
      {"Plot", {"view { model: 'm' view: VIEW_PLANE feature: 'c' }"}},
      {"Plot", {"view { model: 'm' view: VIEW_HITS }"}},
      {"Plot", {"view { model: 'm' view: VIEW_LIVE_HITS }"}},
      {"Plot", {"view { model: 'm' } format: PICTURE_FORMAT_TERMINAL"}},
      {"GetReport", {model}},
      {"GetClusters", {model + "count: 2"}},
      {"Evaluate", {model + rows, rows_with_missing, rows_with_text}},
      {"GetDrift", {model}},
      {"Learn",
       {model + "publish_every_rows: 30 " + rows, "accept_flagged: true " + rows_with_missing,
        rows_with_text}},
      {"Recalibrate", {model + rows, rows_with_missing, rows_with_text}},
      {"ServerLive", {""}},
      {"ServerReady", {""}},
      {"ServerMetadata", {""}},
      {"ModelReady", {"name: 'm'"}},
      {"ModelMetadata", {"name: 'm'"}},
      {"ModelInfer",
       {tensor + "contents { fp32_contents: [0, nan, 2] } } outputs { name: 'cell' }"}},
      {"ModelInfer", {tensor + "} raw_input_contents: 'twelve bytes'"}},
      {"ModelInfer",
       {"model_name: 'm' inputs { name: 'rows' datatype: 'BYTES' shape: [1, 3] } "
        R"(raw_input_contents: '\1\0\0\0002\0\0\0\0\3\0\0\0GET')"}},
      {"ModelInfer",
       {"model_name: 'm' "
        "inputs { name: 'c' datatype: 'BYTES' shape: [1] contents { bytes_contents: 'GET' } } "
        "inputs { name: 'a' datatype: 'INT64' shape: [1, 1] contents { int64_contents: 2 } } "
        "inputs { name: 'b' datatype: 'BOOL' shape: [1] contents { bool_contents: true } }"}},
      {"Check", {""}},
      {"ServerReflectionInfo", {"list_services: ''", "file_containing_symbol: 'som.v1.Rows'"}},
  };
}

void ExpectValidScores(const v1::ScoreResponse& response) {
  for (int row = 0; row < response.cells_size(); ++row) {
    const bool is_valid = response.cells(row) == kNoCell
                              ? response.is_anomaly(row)
                              : response.scores(row) >= 0 && response.distances(row) >= 0 &&
                                    response.p_values(row) >= 0 && response.p_values(row) <= 1;
    ASSERT_TRUE(is_valid) << "row " << row << " of " << response.ShortDebugString();
  }
}

// Cancels `call` after `timeout`, or when the returned thread is destroyed.
std::jthread StartCancellationTimer(InMemoryCall& call, std::chrono::milliseconds timeout) {
  return std::jthread([&call, timeout](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, timeout, [] { return false; });
    call.RequestStop();
  });
}

class HandlersFuzzTest : public RegistryTestBase {
 protected:
  static void SetUpTestSuite() {
    InitializeLogging(LogFormat::kText, "error");
    google::protobuf::SetLogHandler(nullptr);
  }

  void SetUp() override {
    for (const char* settings : kTrainingSettings) {
      ASSERT_EQ(RunScript("Train", {MakeTrainRequestText(settings)}), kOkStatus);
      models.push_back(registry->FindVersion("m").value()->model());
    }
    ASSERT_EQ(RunScript("Train", {MakeMixedTrainRequestText()}), kOkStatus);
    models.push_back(registry->FindVersion("mixed").value()->model());
    scripts = MakeValidScripts(scheduler->ListJobs().front().job_id);
  }

  void TearDown() override {
    DeleteModels();
    EXPECT_EQ(memory_budget.used_bytes(), 0);
  }

  absl::Status RunScript(std::string_view name, const RequestScript& script,
                         const Serializer& serialize = SerializeUnmodified,
                         std::chrono::milliseconds timeout = std::chrono::minutes(1)) {
    InMemoryCall call(server.resources, name, script, serialize);
    const std::jthread timer = StartCancellationTimer(call, timeout);
    // Calls the handler directly, because Run() would convert an exception to a status.
    const absl::Status status = call.method().handler(server.backend, call);
    std::ranges::for_each(call.GetResponses<v1::ScoreResponse>(), ExpectValidScores);
    if (absl::IsCancelled(status)) {  // A valid request can start days of training.
      for (const JobEvent& event : scheduler->ListJobs()) {
        // A finished job can be evicted when another finishes.
        const absl::Status cancel_status = scheduler->Cancel(event.job_id).status();
        EXPECT_TRUE(cancel_status.ok() || absl::IsNotFound(cancel_status)) << cancel_status;
      }
    }
    EXPECT_FALSE(absl::IsInternal(status) || absl::IsUnknown(status)) << status;
    EXPECT_EQ(status.ok(), status.message().empty());
    if (HasFailure()) ADD_FAILURE() << name << " received these requests:\n" << call.request_log();
    return status;
  }

  const auto& PickScript() {
    return *std::next(scripts.begin(), fuzzer.NextUniform(scripts.size()));
  }

  void DeleteModels() {
    for (const ModelHandle& handle : registry->ListModels()) {
      ASSERT_EQ(registry->Delete(handle->name()), kOkStatus);
    }
  }

  void ReplaceAllModels(const Model& model) {
    DeleteModels();
    ASSERT_EQ(registry->Publish("m", model).status(), kOkStatus);
  }

  // Checks that a `model` parsed from `file` can be published and handles random calls. Returns
  // false if parsing failed.
  bool ExerciseModel(const absl::StatusOr<Model>& model, const std::string& file) {
    if (!model.ok()) return false;
    SCOPED_TRACE(testing::PrintToString(file));
    ReplaceAllModels(*model);
    for (int i = 0; i < 4; ++i) {
      const auto& [name, script] = PickScript();
      RunScript(name, script).IgnoreError();
    }
    return true;
  }

  std::string MutateAndSerialize(Message& message) {
    if (fuzzer.OneIn(4)) {
      return fuzzer.MutateText(SerializeUnmodified(message), SerializeUnmodified(message));
    }
    for (std::size_t mutation_count = fuzzer.NextMutationCount(); mutation_count > 0;
         --mutation_count) {
      MutateRandomField(fuzzer, message);
    }
    return SerializeUnmodified(message);
  }

  Fuzzer fuzzer;
  InMemoryServer server{*registry, *scheduler, memory_budget, {.max_cells = 1024}};
  std::vector<Model> models;
  std::multimap<std::string_view, RequestScript> scripts;
};

TEST_F(HandlersFuzzTest, EveryTerminatingMethodHasValidScript) {
  for (const Method& method : GetMethodTable()) {
    if (method.handler == nullptr) continue;
    EXPECT_TRUE(scripts.contains(method.name) || method.name == "Watch") << method.name;
  }
  for (const auto& [name, script] : scripts) {
    ReplaceAllModels(models[0]);
    ASSERT_EQ(registry->Publish("m", models[2]).status(), kOkStatus);
    ASSERT_EQ(RunScript(name, script), kOkStatus) << name;
  }
}

TEST_F(HandlersFuzzTest, MutatedRequestSucceedsOrIsRejected) {
  const Serializer serialize = [&](Message& request) {
    return fuzzer.OneIn(4) ? SerializeUnmodified(request) : MutateAndSerialize(request);
  };
  fuzzer.Run("requests", 1000, [&] {
    if (fuzzer.OneIn(100) || !registry->FindVersion("m").ok()) {
      ReplaceAllModels(fuzzer.PickElement(models));
    }
    const auto& [name, script] = PickScript();
    return RunScript(name, script, serialize, std::chrono::milliseconds(100)).ok();
  });
}

TEST_F(HandlersFuzzTest, MutatedModelFileIsRejectedOrServed) {
  fuzzer.Run("model files", 500, [&] {
    auto stored =
        ParseWithChecksum<v1::StoredModel>(kModelKind, EncodeModel(fuzzer.PickElement(models)))
            .value();
    // Write a valid checksum, so that the mutation reaches the later validation.
    std::string file = WriteFileHeader(kModelKind, 2, 0) + MutateAndSerialize(stored);
    AppendChecksum(file);
    if (fuzzer.OneIn(20)) file = fuzzer.MutateText(file, file);
    return ExerciseModel(DecodeModel(file), file);
  });
}

TEST_F(HandlersFuzzTest, MutatedCodebookIsRejectedOrServed) {
  std::vector<std::string> codebooks = {
      "3 hexa 1 2 bubble\r\n# seed: 1\n#n a b c\n1.5 10 0 pear apple\n\n2 4e1 -1 fixed=1,1 fig"};
  for (const Model& model : models) {
    if (const auto file = ExportCod(model, {}); file.ok()) codebooks.push_back(file->text);
  }
  fuzzer.Run("codebooks", 500, [&] {
    const std::string& splice_source = fuzzer.PickElement(codebooks);
    const std::string text = fuzzer.MutateText(fuzzer.PickElement(codebooks), splice_source);
    return ExerciseModel(ImportCod(text), text);
  });
}

}  // namespace
}  // namespace som::server
