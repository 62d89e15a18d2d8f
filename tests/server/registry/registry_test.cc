#include "server/registry/registry.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "core/io/model_file.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

namespace fs = std::filesystem;

class RegistryTest : public RegistryTestBase {
 protected:
  absl::StatusOr<ModelHandle> PublishLearnedVersion(const ModelHandle& parent) {
    return registry->Publish(parent->name(), parent->model(),
                             {.origin = Origin::kLearned, .parent = parent});
  }
  ModelHandle GetServedHandle() const { return registry->FindVersion("m").value(); }
  VersionNumbers ListRetainedVersions() const { return ListVersionNumbers(*registry, "m"); }
  void RestartWithKeepVersions(std::size_t keep_versions) {
    options.keep_versions = keep_versions;
    Restart();
  }
};

TEST_F(RegistryTest, OutputsAreIdenticalAfterExportImportAndRestart) {
  const Model model = TrainSmallModel();
  const std::vector<double> expected = ComputeOutputs(Predictor(model));
  const std::string exported = EncodeModel(registry->Publish("m", model).value()->model());
  EXPECT_EQ(exported, ReadFileContents(GetModelPath("m/1.som")));
  const auto create_time =
      registry->Publish("copy", DecodeModel(exported).value(), {.origin = Origin::kImported})
          .value()
          ->metadata()
          .create_time;
  Restart();
  const ModelHandle copy = registry->FindVersion("copy").value();
  EXPECT_EQ(ComputeOutputs(GetServedHandle()), expected);
  EXPECT_EQ(ComputeOutputs(copy), expected);
  EXPECT_EQ(copy->metadata().origin, Origin::kImported);
  EXPECT_EQ(copy->metadata().create_time, create_time);
}

TEST_F(RegistryTest, HandleRemainsValidAfterDelete) {
  PublishModel("m");
  const ModelHandle handle = GetServedHandle();
  const std::vector<double> expected = ComputeOutputs(handle);
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  EXPECT_TRUE(StatusIs(registry->FindVersion("m"), StatusCode::kNotFound, "model \"m\" not found"));
  EXPECT_EQ(ComputeOutputs(handle), expected);
}

TEST_F(RegistryTest, VersionNumbersAreNotReusedAfterDeleteAndRestart) {
  PublishModel("m");
  PublishModel("m");
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  EXPECT_FALSE(fs::exists(GetModelPath("m/2.som")));
  Restart();
  EXPECT_TRUE(registry->ListModels().empty());
  EXPECT_EQ(PublishModel("m"), 3);
  EXPECT_TRUE(StatusIs(registry->FindVersion("m", 2), StatusCode::kNotFound, "no version 2"));
}

TEST_F(RegistryTest, StagedVersionRequiresNumberUntilPromoted) {
  PublishModel("m", 0, {.staged = true});
  EXPECT_TRUE(StatusIs(registry->FindVersion("m"), StatusCode::kFailedPrecondition, "promote"));
  EXPECT_FALSE(registry->FindVersion("m", 1).value().is_served);
  EXPECT_EQ(registry->ListModels().at(0)->number(), 1);
  EXPECT_TRUE(registry->Promote("m", 0).value().is_served);
  PublishModel("m", 1, {.staged = true});
  EXPECT_EQ(GetServedVersion("m"), 1);
  EXPECT_TRUE(StatusIs(registry->Promote("m", 9), StatusCode::kNotFound, "no version 9"));
}

TEST_F(RegistryTest, RollBackFollowsServedHistory) {
  PublishModel("m");
  PublishModel("m", 1, {.staged = true});
  PublishModel("m");
  PublishModel("m");
  Restart();
  EXPECT_EQ(registry->RollBack("m").value()->number(), 3);
  EXPECT_EQ(registry->RollBack("m").value()->number(), 1);
  EXPECT_TRUE(StatusIs(registry->RollBack("m"), StatusCode::kFailedPrecondition,
                       "no previously served version"));
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1, 2, 3, 4}));
}

TEST_F(RegistryTest, PrunesToKeepVersionsAndRetainsServedVersion) {
  RestartWithKeepVersions(3);
  PublishModel("m");
  for (int i = 0; i < 4; ++i) PublishModel("m", 0, {.staged = true});
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1, 4, 5}));
  EXPECT_FALSE(fs::exists(GetModelPath("m/3.som")));
  PublishModel("m");
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1, 5, 6})) << "a rollback needs version 1";
  RestartWithKeepVersions(1);
  PublishModel("m");
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{7}));
}

TEST_F(RegistryTest, LearningRetainsRootAndLatestTrainedVersion) {
  RestartWithKeepVersions(2);
  PublishModel("m", 0, {.origin = Origin::kImported});
  PublishModel("m", 1, {.staged = true});
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(PublishLearnedVersion(GetServedHandle()).ok());
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1, 2, 6}));
}

TEST_F(RegistryTest, LearningAndRecalibrationRetainStagedVersions) {
  PublishModel("m");
  PublishModel("m", 1, {.origin = Origin::kImported, .staged = true});
  PublishModel("m", 2,
               {.origin = Origin::kRecalibrated, .staged = true, .parent = GetServedHandle()});
  RestartWithKeepVersions(2);
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(PublishLearnedVersion(GetServedHandle()).ok());
    PublishModel("m", 0, {.origin = Origin::kRecalibrated, .parent = GetServedHandle()});
  }
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1, 2, 3, 9}));
}

TEST_F(RegistryTest, PrunesLearnedVersionsBeforeOlderStagedVersion) {
  PublishModel("m");
  PublishModel("m", 1, {.staged = true});
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(PublishLearnedVersion(GetServedHandle()).ok());
  PublishModel("m", 2, {.staged = true});
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1, 2, 4, 5, 6}));
}

TEST_F(RegistryTest, DefaultPromotionSelectsStagedVersionAfterLearning) {
  PublishModel("m");
  PublishModel("m", 1, {.staged = true});
  PublishModel("m", 2, {.staged = true});
  ASSERT_TRUE(PublishLearnedVersion(GetServedHandle()).ok());
  Restart();
  EXPECT_EQ(registry->Promote("m", 0).value()->number(), 3);
}

TEST_F(RegistryTest, DefaultPromotionSkipsSupersededStagedVersion) {
  PublishModel("m");
  EXPECT_EQ(registry->Promote("m", 0).value()->number(), 1) << "no version is staged";
  PublishModel("m", 1, {.staged = true});
  PublishModel("m", 2, {.staged = true});
  ASSERT_TRUE(registry->Promote("m", 0).ok());
  EXPECT_TRUE(StatusIs(registry->Promote("m", 0), StatusCode::kFailedPrecondition,
                       "already serves its newest version, 3"));
  ASSERT_TRUE(PublishLearnedVersion(GetServedHandle()).ok());
  EXPECT_TRUE(StatusIs(registry->Promote("m", 0), StatusCode::kFailedPrecondition,
                       "already serves its newest version, 4"));
  EXPECT_TRUE(registry->Promote("m", 4).ok());
  ASSERT_TRUE(registry->RollBack("m").ok());
  EXPECT_EQ(registry->Promote("m", 0).value()->number(), 4);
}

TEST_F(RegistryTest, PublishAbortsIfParentWasReplacedOrDeleted) {
  PublishModel("m");
  const ModelHandle first = GetServedHandle();
  PublishModel("m");
  const ModelHandle second = GetServedHandle();
  EXPECT_TRUE(StatusIs(PublishLearnedVersion(first), StatusCode::kAborted, "replaced"));
  EXPECT_EQ(GetServedVersion("m"), 2);
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  EXPECT_TRUE(StatusIs(PublishLearnedVersion(second), StatusCode::kAborted, "deleted"));
  PublishModel("m");
  EXPECT_TRUE(StatusIs(PublishLearnedVersion(second), StatusCode::kAborted, "version 2"));
}

TEST_F(RegistryTest, DriftWindowResetsOnlyWhenRootVersionChanges) {
  PublishModel("m");
  const auto state = GetServedHandle().runtime_state;
  const DriftWindow* window = &state->drift_window();
  ASSERT_EQ(GetServedHandle().drift_window(), window);
  EXPECT_EQ(PublishLearnedVersion(GetServedHandle()).value().drift_window(), window);
  PublishModel("m", 1, {.staged = true});
  EXPECT_EQ(GetServedHandle().drift_window(), window);
  EXPECT_EQ(registry->FindVersion("m", 3).value().drift_window(), nullptr);
  EXPECT_NE(registry->Promote("m", 3).value().drift_window(), window);
  EXPECT_NE(registry->RollBack("m").value().drift_window(), window);
  EXPECT_EQ(&GetServedHandle().runtime_state->counters(), &state->counters());
}

TEST_F(RegistryTest, PublishPreservesServedFeatureOrder) {
  PublishModel("m");
  const NameList rotated = {"c", "a", "b"};
  const Model model = TrainSmallModel(1, rotated);
  const ModelHandle handle = registry->Publish("m", model, {.allow_new_features = true}).value();
  EXPECT_EQ(handle->model().schema.features, kFeatures);
  EXPECT_EQ(handle->model().scoring.feature_statistics.means[2],
            model.scoring.feature_statistics.means[0]);
  const std::vector<double> expected = ComputeOutputs(Predictor(model), rotated);
  const std::vector<double> actual = ComputeOutputs(handle);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-5);
}

TEST_F(RegistryTest, PublishPreservesIndicesOfExcludedColumns) {
  Model model = TrainSmallModel();
  model.schema.columns = {"id", "a", "b", "c"};
  ASSERT_TRUE(registry->Publish("m", model).ok());
  model.schema.columns = {"a", "b", "c", "id"};
  EXPECT_EQ(registry->Publish("m", model).value()->model().schema.columns.front(), "id");
}

TEST_F(RegistryTest, ChangedFeaturesRequireAllowNewFeatures) {
  PublishModel("m");
  for (const NameList& features :
       {NameList{"a", "b"}, NameList{"a", "b", "d"}, NameList{"a", "b", "c", "d"}}) {
    EXPECT_TRUE(StatusIs(registry->Publish("m", TrainSmallModel(0, features)),
                         StatusCode::kFailedPrecondition, "allow_new_features"));
  }
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1}));
  ASSERT_TRUE(registry->Publish("m", TrainSmallModel(0, {"x"}), {.allow_new_features = true}).ok());
  EXPECT_EQ(registry->GetFeatureSchema("m").value().features, NameList{"x"});
}

TEST_F(RegistryTest, InvalidModelIsRejectedWithoutSideEffects) {
  PublishModel("m");
  Model invalid_model = TrainSmallModel();
  invalid_model.scaler.gains.pop_back();
  EXPECT_EQ(registry->Publish("m", invalid_model).status().code(), StatusCode::kInvalidArgument);
  Restart();
  EXPECT_EQ(ListRetainedVersions(), (VersionNumbers{1}));
}

TEST_F(RegistryTest, MaxModelsCountsNamesAndErrorNamesFlag) {
  options.max_models = 1;
  Restart();
  PublishModel("m");
  PublishModel("m");
  EXPECT_TRUE(StatusIs(registry->Publish("n", TrainSmallModel()), StatusCode::kResourceExhausted,
                       "--max-models"));
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  EXPECT_EQ(PublishModel("n"), 1);
}

TEST_F(RegistryTest, ExhaustedBudgetRejectsPublishAndDeleteReleasesMemory) {
  PublishModel("m");
  EXPECT_GT(memory_budget.used_bytes(), fs::file_size(GetModelPath("m/1.som")));
  {
    MemoryReservation remaining(memory_budget);
    ASSERT_EQ(
        remaining.Resize(memory_budget.limit_bytes() - memory_budget.used_bytes(), "the upload"),
        kOkStatus);
    EXPECT_TRUE(StatusIs(remaining.Resize(remaining.bytes() + 1, "the upload"),
                         StatusCode::kResourceExhausted, "upload"));
    EXPECT_TRUE(StatusIs(registry->Publish("m", TrainSmallModel()), StatusCode::kResourceExhausted,
                         "--max-memory"));
  }
  ASSERT_EQ(registry->Delete("m"), kOkStatus);
  EXPECT_EQ(memory_budget.used_bytes(), 0);
}

TEST_F(RegistryTest, PublishReusesCallerReservation) {
  MemoryReservation reservation(memory_budget);
  ASSERT_EQ(reservation.Resize(memory_budget.limit_bytes(), "the import"), kOkStatus);
  const ModelHandle handle =
      registry->Publish("m", TrainSmallModel(), {}, std::move(reservation)).value();
  EXPECT_EQ(memory_budget.used_bytes(), 5 * fs::file_size(GetModelPath("m/1.som")) / 2);
}

TEST_F(RegistryTest, MemoryEstimateIncludesStringOverhead) {
  Model model = TrainSmallModel();
  model.training.warnings.resize(100'000);
  ASSERT_TRUE(registry->Publish("m", model).ok());
  EXPECT_GT(memory_budget.used_bytes(), 100'000 * sizeof(std::string));
  model.training.warnings.resize(1'000'000);
  EXPECT_TRUE(
      StatusIs(registry->Publish("m", model), StatusCode::kResourceExhausted, "--max-memory"));
}

}  // namespace
}  // namespace som::server
