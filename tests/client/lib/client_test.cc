#include "som/client/client.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <limits>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

// These tests require a server at $SOM_SERVER. tests/e2e/test_cli_connection.py starts one and runs
// them.
namespace som::client {
namespace {

std::vector<float> GenerateGaussianValues(std::size_t value_count) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> result(value_count);
  std::ranges::generate(result, [&] { return normal(random); });
  return result;
}

v1::TrainRequest MakeTrainRequest(const std::string& model_name) {
  v1::TrainRequest request;
  request.set_model(model_name);
  request.mutable_settings()->mutable_grid()->set_width(3);
  request.mutable_settings()->mutable_grid()->set_height(2);
  return request;
}

class ClientTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(client.Train(MakeTrainRequest(model_name), rows).ok()); }

  Client client = Client::Create().value();
  std::string model_name = testing::UnitTest::GetInstance()->current_test_info()->name();
  std::vector<float> values = GenerateGaussianValues(400);
  Rows rows{.values = values, .width = 2};
};

TEST_F(ClientTest, MultiChunkTrainReportsEachEventOnce) {
  const std::vector<float> large_values = GenerateGaussianValues(600'000);
  std::size_t event_count = 0;
  const auto last_event = client.Train(MakeTrainRequest(model_name),
                                       {.values = large_values, .width = 2}, [&](auto& event) {
                                         EXPECT_EQ(event.index(), event_count++);
                                         return absl::OkStatus();
                                       });
  EXPECT_EQ(last_event.value().index() + 1, event_count);
  EXPECT_EQ(client.GetModel(model_name).value().rows(), 300'000U);
}

TEST_F(ClientTest, MultiChunkScorePreservesRowOrder) {
  constexpr std::size_t kRowCount = 100'000;
  constexpr std::size_t kInvalidRow = 77'777;
  std::vector<float> large_values = GenerateGaussianValues(2 * kRowCount);
  large_values[2 * kInvalidRow] = std::numeric_limits<float>::infinity();
  const v1::ScoreResponse response =
      client.Score(model_name, {.values = large_values, .width = 2}).value();
  ASSERT_EQ(response.scores_size(), kRowCount);
  ASSERT_EQ(response.errors_size(), 1);
  EXPECT_EQ(response.errors(0).row(), kInvalidRow);
  for (std::size_t row = 0; row < kRowCount; row += 9'999) {
    const Rows single_row{.values = std::span<const float>(large_values).subspan(2 * row, 2)};
    EXPECT_EQ(client.Score(model_name, single_row).value().scores(0), response.scores(row));
  }
}

TEST_F(ClientTest, TextColumnsPassThroughUploadsPipelinesAndStreams) {
  constexpr std::size_t kRowCount = 150'000;
  constexpr int kUnseenRow = 123'456;
  const std::vector<float> large_values = GenerateGaussianValues(2 * kRowCount);
  std::vector<std::string> methods(kRowCount, "GET");
  for (std::size_t row = 0; row < kRowCount; row += 3) methods[row] = "POST";
  const Rows mixed_rows{.values = large_values, .width = 2, .text_columns = {{1, methods}}};
  const std::string name = model_name + "-mixed";
  ASSERT_TRUE(client.Train(MakeTrainRequest(name), mixed_rows).ok());
  EXPECT_EQ(client.GetModel(name).value().feature_infos(1).categories_size(), 2);
  EXPECT_EQ(client.GetCells(name).value().text_columns(0).values_size(), 6);

  methods[kUnseenRow] = "TRACE";
  v1::ScoreRequest request;
  request.set_model(name);
  request.set_explain(1);
  const v1::ScoreResponse response = client.Score(request, mixed_rows).value();
  EXPECT_TRUE(response.is_anomaly(kUnseenRow));
  EXPECT_EQ(response.explanations(kUnseenRow).features(0).seen_category(), "TRACE");

  ScoreStream stream = client.OpenScoreStream(request).value();
  ASSERT_TRUE(stream
                  .Send({.values = std::span(large_values).subspan(2UZ * kUnseenRow, 2),
                         .text_columns = {{1, std::span(methods).subspan(kUnseenRow, 1)}}})
                  .ok());
  EXPECT_EQ(stream.Receive().value().scores(0), response.scores(kUnseenRow));
}

TEST_F(ClientTest, StreamResponsesMatchUnaryResponses) {
  v1::FindBmuRequest bmu_request;
  bmu_request.set_model(model_name);
  BmuStream bmu_stream = client.OpenBmuStream(bmu_request).value();
  v1::ScoreRequest score_request;
  score_request.set_model(model_name);
  ScoreStream score_stream = client.OpenScoreStream(score_request).value();
  // Enough messages to fill the flow control buffers before the first Receive().
  constexpr int kMessageCount = 1000;
  for (int i = 0; i < kMessageCount; ++i) {
    ASSERT_TRUE(bmu_stream.Send(rows).ok() && score_stream.Send(rows).ok());
  }
  const std::string expected_bmus = client.FindBmu(model_name, rows).value().SerializeAsString();
  const std::string expected_scores = client.Score(model_name, rows).value().SerializeAsString();
  for (int i = 0; i < kMessageCount; ++i) {
    ASSERT_TRUE(bmu_stream.Receive().value().SerializeAsString() == expected_bmus);
    ASSERT_TRUE(score_stream.Receive().value().SerializeAsString() == expected_scores);
  }
}

TEST_F(ClientTest, StreamReportsServerErrorAndTimeout) {
  v1::ScoreRequest request;
  request.set_model("absent");
  ScoreStream rejected_stream = client.OpenScoreStream(request).value();
  rejected_stream.Send(rows).IgnoreError();
  EXPECT_TRUE(absl::IsNotFound(rejected_stream.Receive().status()));
  EXPECT_TRUE(absl::IsNotFound(rejected_stream.Send(rows)));

  ScoreStream idle_stream =
      client.WithTimeout(std::chrono::milliseconds(20)).OpenScoreStream(request).value();
  EXPECT_TRUE(absl::IsDeadlineExceeded(idle_stream.Receive().status()));
}

TEST_F(ClientTest, RowSourceErrorPublishesNoVersion) {
  struct FailingSource final : RowSource {
    absl::StatusOr<Rows> Next() override {
      if (std::exchange(started, true)) return absl::DataLossError("bad disk");
      return first_batch;
    }
    Rows first_batch;
    bool started = false;
  } source;
  source.first_batch = rows;
  v1::RecalibrateRequest recalibrate_request;
  recalibrate_request.set_model(model_name);
  const int initial_job_count = client.ListJobs().value().jobs_size();
  for (int attempt = 0; attempt < 50; ++attempt) {
    source.started = false;
    EXPECT_TRUE(
        absl::IsDataLoss(client.StartTraining(MakeTrainRequest(model_name), source).status()));
    source.started = false;
    EXPECT_TRUE(absl::IsDataLoss(client.Recalibrate(recalibrate_request, source).status()));
  }
  EXPECT_EQ(client.Train(MakeTrainRequest(model_name), rows).value().version(), 2U);
  EXPECT_EQ(client.ListJobs().value().jobs_size(), initial_job_count + 1);
}

TEST_F(ClientTest, RejectsMismatchedWidthOrWeightCount) {
  const std::array weights = {1.0};
  EXPECT_TRUE(
      absl::IsInvalidArgument(client.Score(model_name, {.values = values, .width = 3}).status()));
  rows.weights = weights;
  EXPECT_TRUE(absl::IsInvalidArgument(client.Train(MakeTrainRequest(model_name), rows).status()));
}

TEST_F(ClientTest, ConcurrentCallsReturnSameScore) {
  const double expected = client.Score(model_name, rows).value().scores(0);
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) {
        EXPECT_EQ(client.Score(model_name, rows).value().scores(0), expected);
      }
    });
  }
}

}  // namespace
}  // namespace som::client
