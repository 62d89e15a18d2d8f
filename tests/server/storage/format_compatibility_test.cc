// The expected values are the outputs of the releases that wrote the files in testdata.

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "tests/server/test_util.h"

namespace som::server {
namespace {

class FormatCompatibilityTest : public RegistryTestBase {
 protected:
  explicit FormatCompatibilityTest(std::string_view directory_name = "format1") {
    const std::filesystem::path testdata = SOMD_TESTS_DIRECTORY "/server/storage/testdata";
    Stop();
    std::filesystem::copy(testdata / directory_name, options.data_directory,
                          std::filesystem::copy_options::recursive);
    Restart();
  }

  // Checks one normal row and one outlier.
  void ExpectScores(std::uint64_t version, ScoreMethod method,
                    std::array<double, 2> expected_scores,
                    std::array<double, 2> expected_p_values) const {
    const std::array<double, 6> rows = {21, 450, -3.25, 30, 500, -3};
    const ModelHandle handle = registry->FindVersion("pump", version).value();
    const Scores actual =
        handle->predictor()
            .ScoreRows({.values = std::span(rows), .width = 3}, {.method = method})
            .value();
    for (const int row : {0, 1}) {
      EXPECT_NEAR(actual.scores[row], expected_scores[row], 1e-6 * expected_scores[row]);
      EXPECT_NEAR(actual.p_values[row], expected_p_values[row], 1e-5 * expected_p_values[row]);
    }
  }
};

TEST_F(FormatCompatibilityTest, Format1ModelsProduceSameScores) {
  EXPECT_EQ(registry->GetLoadErrors(), NameList());
  ExpectScores(1, ScoreMethod::kCombined, {1.47522026, 4.28277588}, {0.34567901, 0.00287874188});
  ExpectScores(1, ScoreMethod::kDistance, {0.88812739, 3.69568300}, {0.46913580, 0.00281639959});
  ExpectScores(1, ScoreMethod::kRarity, {0.65, 0.65}, {0.39506173, 0.39506173});
  ExpectScores(2, ScoreMethod::kCombined, {0.73836988, 3.80924511}, {0.83950617, 0.00269256622});
}

TEST_F(FormatCompatibilityTest, Format1ModelsPreserveGridLabelsAndSettings) {
  const ModelHandle handle = registry->FindVersion("pump").value();
  const Model& model = handle->model();
  EXPECT_EQ(model.grid, (Grid{.width = 4, .height = 3, .lattice = Lattice::kHex, .wrap_x = true}));
  EXPECT_EQ(model.schema.features, (NameList{"temp", "load", "flow"}));
  EXPECT_EQ(model.schema.columns, (NameList{"id", "temp", "load", "flow"}));
  EXPECT_EQ(model.labels.names, (NameList{"hot", "kühl"}));
  EXPECT_EQ(model.labels.majority_labels[0], 0);
  EXPECT_EQ(model.hits[0], 5);
  EXPECT_EQ(model.scoring.false_alarm_rate, 0.02);
  EXPECT_EQ(model.training.feature_weights, (std::vector<double>{1, 2, 1}));
  EXPECT_EQ(model.training.config.seed, 7);
  EXPECT_EQ(model.training.epochs.size(), 5);
  EXPECT_EQ(model.training.row_count, 80);
  EXPECT_EQ(model.training.topographic_error, 0.0875);
}

TEST_F(FormatCompatibilityTest, Format1ManifestsAndJobRecordsLoad) {
  EXPECT_EQ(ListVersionNumbers(*registry, "pump"), (VersionNumbers{1, 2}));
  EXPECT_EQ(GetServedVersion("pump"), 1);
  EXPECT_EQ(registry->FindVersion("pump").value()->metadata().create_time.time_since_epoch(),
            std::chrono::nanoseconds(1'799'177'666'923'789'598));
  EXPECT_EQ(PublishModel("deleted"), 2);
  const JobEvent terminal_event =
      scheduler->CheckAdmission("pump", "first").value()->GetLatestEvent();
  EXPECT_EQ(terminal_event.job_id, "10aabc5c849ac7ef");
  EXPECT_EQ(terminal_event.state, JobState::kSucceeded);
  EXPECT_EQ(terminal_event.version, 1);
}

class Format2CompatibilityTest : public FormatCompatibilityTest {
 protected:
  Format2CompatibilityTest() : FormatCompatibilityTest("format2") {}

  void ExpectEventScores(ScoreMethod method, std::array<double, 6> expected_scores,
                         std::array<double, 6> expected_p_values) const {
    constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
    const std::array<double, 30> numbers = {
        20,   kNan, 3000, 200, kNan,  // A normal row.
        20,   kNan, 3000, 200, kNan,  // An unseen category.
        9999, kNan, 3000, 200, kNan,  // The sentinel.
        20,   kNan, 1e9,  200, kNan,  // An outlier in the transformed feature.
        20,   kNan, 3000, 200, kNan,  // An unseen pair of categories.
        kNan, kNan, 3000, 200, kNan,  // A missing number and a missing category.
    };
    const std::array<std::string_view, 6> countries = {"DE", "KP", "DE", "DE", "DE", ""};
    const std::array<std::string_view, 6> regions = {"other", "other", "other",
                                                     "other", "alps",  "other"};
    const std::array text_columns = {TextColumn{.column = 1, .values = countries},
                                     TextColumn{.column = 4, .values = regions}};
    const RowBatch rows{
        .values = std::span<const double>(numbers), .width = 5, .text_columns = text_columns};
    const ModelHandle handle = registry->FindVersion("events").value();
    const Scores actual = handle->predictor().ScoreRows(rows, {.method = method}).value();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      EXPECT_NEAR(actual.scores[row], expected_scores[row], 1e-5 * expected_scores[row]) << row;
      EXPECT_NEAR(actual.p_values[row], expected_p_values[row], 1e-3 * expected_p_values[row])
          << row;
    }
  }
};

TEST_F(Format2CompatibilityTest, ModelProducesSameScores) {
  ASSERT_EQ(registry->GetLoadErrors(), NameList());
  ExpectEventScores(
      ScoreMethod::kLocal, {0.60736584, 33.3431245, 7.48364013, 10.9243933, 10.7992989, 9.44556924},
      {0.997506234, 5.93245874e-10, 0.114713217, 0.01128892, 0.012472416, 0.0498753117});
  ExpectEventScores(ScoreMethod::kCombined,
                    {0.179867864, 9.35819912, 2.20174861, 6.00186566, 1.36121809, 2.57336408},
                    {1, 7.52074127e-13, 0.0972568579, 8.11906717e-08, 0.261845387, 0.0523690773});
}

TEST_F(Format2CompatibilityTest, ModelPreservesEncodingsAndMethod) {
  const ModelHandle handle = registry->FindVersion("events").value();
  const Model& model = handle->model();
  EXPECT_EQ(model.schema.features, (NameList{"latency", "country", "bytes", "status", "region"}));
  const std::vector<double> sentinels = model.encoder().DecodeSentinels(0);
  ASSERT_EQ(sentinels.size(), 1);
  EXPECT_NEAR(sentinels[0], 9999, 1e-2);
  EXPECT_EQ(model.schema.encoding(1).categories, (NameList{"", "DE", "FR", "Österreich"}));
  EXPECT_EQ(model.schema.encoding(2).transform(), Transform::kLog);
  EXPECT_EQ(model.schema.encoding(3).categories, (NameList{"200", "404"}));
  EXPECT_EQ(model.scoring.method, ScoreMethod::kLocal);
}

}  // namespace
}  // namespace som::server
