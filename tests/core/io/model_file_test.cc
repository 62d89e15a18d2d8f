#include "core/io/model_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/matrix.h"
#include "core/inference/bmu_lookup.h"
#include "core/inference/score.h"
#include "core/io/file_format.h"
#include "core/model/model.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

constexpr std::size_t kFormatVersionOffset = 8;

// Returns 60 unnamed rows of 3 features, each with its own mean and standard deviation.
Table MakeSmallTable(int seed) {
  Table table = RepeatRow({0, 0, 0}, 60);
  for (int column = 0; column < 3; ++column) {
    const int column_seed = 'a' + column;
    std::mt19937 random(1000 * seed + column_seed);
    std::normal_distribution<double> normal(100.0 * column_seed, column_seed % 7 + 1);
    for (std::size_t row = 0; row < table.row_count(); ++row) table[row][column] = normal(random);
  }
  return table;
}

Model TrainSmallModel() {
  Table table = MakeSmallTable(0);
  table.columns = {"a", "b", "c"};
  for (std::size_t row = 0; row < table.row_count(); ++row) {
    table.labels.emplace_back(row % 3 == 0 ? "größer" : "plain");
  }
  return TrainModelOrDie(table, {.width = 4, .height = 3, .epochs = 3});
}

// Returns a model with a log transform, a sentinel, categories and an implication.
Model TrainMixedModel() {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 300);
  for (LoggedRequest& request : requests) {
    if (request.country == "FR") request.method = "POST";
    if (request.load > 1.5) request.load = 9999;
  }
  return TrainModelOrDie(MakeRequestTable(requests), {.width = 3, .height = 2});
}

auto IsError(const std::string& code, const std::string& message_substring) {
  return AllOf(StartsWith(code + ": "), HasSubstr(message_substring));
}

// Makes the checksum valid again, so that corruption reaches the later validation steps.
std::string RecomputeChecksum(std::string file) {
  file.resize(file.size() - 8);
  AppendChecksum(file);
  return file;
}

TEST(ModelFileTest, RoundTripPreservesAllFields) {
  Model model = TrainSmallModel();
  model.grid = {.width = 3, .height = 4, .lattice = Lattice::kHex, .wrap_x = true, .wrap_y = true};
  model.metric = Metric::kManhattan;
  model.schema.columns = {"id", "a", "b", "c"};
  model.scaler.kind = Scaling::kRobust;
  model.cells[0][0] = -0.0F;
  model.training.feature_weights = {1, 2, 0.5};
  model.training.warnings = {"one", "two"};
  model.training.epochs.back().learning_rate = 0.125;
  model.training.config = {.algorithm = Algorithm::kOnline,
                           .epoch_count = 7,
                           .step_count = 1ULL << 35,
                           .neighbourhood = NeighbourhoodShape::kBubble,
                           .sigma = {.start = 3, .end = 0.1, .decay = Decay::kInverse},
                           .learning_rate = {.start = 0.3, .end = 0, .decay = Decay::kLinear},
                           .row_order = RowOrder::kSequential,
                           .initialization = Initialization::kInitialCodebook,
                           .seed = ~0ULL,
                           .min_improvement = 0,
                           .use_all_rows = true};
  const Model decoded = DecodeModel(EncodeModel(model)).value();

  // The structured bindings fail to compile when a field is added, so that new fields get
  // serialized too.
  const auto tie_model_fields = [](const Model& source) {
    const auto& [grid, metric, schema, scaler, cells, hits, cell_errors, labels, scoring,
                 training] = source;
    const auto& [features, columns, encodings] = schema;
    const auto& [kind, origins, gains, shifts, factors] = scaler;
    const auto& [names, majority_labels, label_fractions, sources] = labels;
    return std::tie(grid, metric, features, columns, encodings, kind, origins, gains, shifts,
                    factors, hits, cell_errors, names, majority_labels, label_fractions, sources,
                    scoring);
  };
  const auto get_training_fields = [](const TrainingRecord& source) {
    const auto& [config, weights, epochs, warnings, row_count, quantization_error,
                 topographic_error] = source;
    const auto& [algorithm, epoch_count, step_count, shape, sigma, learning_rate, order, start,
                 seed, min_improvement, all_rows] = config;
    return std::tuple(weights, epochs.size(), epochs.back().sigma, epochs.back().learning_rate,
                      epochs.back().quantization_error, warnings, row_count, quantization_error,
                      topographic_error, algorithm, epoch_count, step_count, shape, sigma.start,
                      sigma.end, sigma.decay, learning_rate.start, learning_rate.end,
                      learning_rate.decay, order, start, seed, min_improvement, all_rows);
  };
  EXPECT_TRUE(tie_model_fields(decoded) == tie_model_fields(model));
  EXPECT_TRUE(get_training_fields(decoded.training) == get_training_fields(model.training));
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(decoded.cells.values()),
                                 std::as_bytes(model.cells.values())));
}

TEST(ModelFileTest, RejectsBitFlipOrTruncationAtAnyOffset) {
  const std::string file = EncodeModel(TrainSmallModel());
  for (std::size_t offset = 0; offset < file.size(); ++offset) {
    std::string corrupted = file;
    corrupted[offset] ^= 1;
    ASSERT_FALSE(DecodeModel(corrupted).ok()) << offset;
    ASSERT_EQ(DecodeModel(file.substr(0, offset)).status().code(),
              absl::StatusCode::kInvalidArgument)
        << offset;
  }
}

TEST(ModelFileTest, RejectsNewerFormatVersion) {
  std::string file = EncodeModel(TrainSmallModel());
  file[kFormatVersionOffset] = 3;
  EXPECT_TRUE(HasModelFileMagic(file));
  EXPECT_THAT(GetStatusString(DecodeModel(file)),
              IsError("FAILED_PRECONDITION", "has format version 3"));
}

TEST(ModelFileTest, MemoryEstimateCoversPackedVarints) {
  Model model = TrainSmallModel();
  model.labels.majority_labels.resize(100'000);
  EXPECT_GT(EstimateModelMemory(EncodeModel(model)).value().decoding_bytes,
            100'000 * sizeof(std::int32_t) * 3);
}

TEST(ModelFileTest, RejectsOtherFileTypes) {
  EXPECT_FALSE(HasModelFileMagic("3 hexa 4 3 gaussian\n"));
  EXPECT_THAT(GetStatusString(DecodeModel("3 hexa 4 3 gaussian\n")),
              IsError("INVALID_ARGUMENT", "not a somd model"));
}

TEST(ModelFileTest, RejectsInvalidModelWithValidChecksum) {
  const auto is_rejected = [](auto corrupt_model) {
    Model model = TrainSmallModel();
    corrupt_model(model);
    return testing::Value(GetStatusString(DecodeModel(EncodeModel(model))),
                          IsError("INVALID_ARGUMENT", "model file"));
  };
  EXPECT_TRUE(
      is_rejected([](Model& model) { model.grid = {.width = 1 << 30, .height = 1 << 30}; }));
  EXPECT_TRUE(is_rejected([](Model& model) { model.grid.width = -1; }));
  EXPECT_TRUE(is_rejected([](Model& model) { model.schema.features.clear(); }));
  EXPECT_TRUE(is_rejected([](Model& model) { model.schema.features[0] = "\xff"; }));
  EXPECT_TRUE(is_rejected([](Model& model) { model.hits.pop_back(); }));
  EXPECT_TRUE(is_rejected([](Model& model) { model.labels.majority_labels[0] = 2; }));
  EXPECT_TRUE(is_rejected([](Model& model) { model.scoring.combined.penalties.pop_back(); }));
  EXPECT_TRUE(is_rejected([](Model& model) { model.cells[1][1] = std::nanf(""); }));
}

void ExpectCorruptPayloadRejectedOrScoresInRange(const Model& original, const Table& rows) {
  const std::string file = EncodeModel(original);
  std::mt19937 random(1);
  int accepted_count = 0;
  constexpr int kTrialCount = 3000;
  for (int trial = 0; trial < kTrialCount; ++trial) {
    std::string corrupted = file;
    corrupted[12 + random() % (file.size() - 20)] = static_cast<char>(random());
    const absl::StatusOr<Model> model = DecodeModel(RecomputeChecksum(corrupted));
    if (!model.ok() || !model->scoring.is_calibrated()) continue;
    ++accepted_count;
    const Scores scores = ScoreTable(*model, rows, {.explain = 1});
    for (std::size_t row = 0; row < scores.cells.size(); ++row) {
      const bool is_in_range = std::cmp_less(scores.cells[row], model->grid.cell_count()) &&
                               scores.scores[row] >= 0 && scores.p_values[row] >= 0 &&
                               scores.p_values[row] <= 1;
      ASSERT_TRUE(scores.cells[row] == kNoCell ? scores.is_anomaly[row] : is_in_range) << trial;
    }
  }
  EXPECT_GT(accepted_count, 0);
  EXPECT_LT(accepted_count, kTrialCount);
}

TEST(ModelFileTest, CorruptPayloadIsRejectedOrScoresInRange) {
  ExpectCorruptPayloadRejectedOrScoresInRange(TrainSmallModel(), MakeSmallTable(-1));
  Table mixed_rows = MakeRequestTable(
      {{}, {.load = 9999}, {.country = "KP"}, {.country = "FR"}, {.latency = kNaN, .method = ""}});
  mixed_rows.columns.clear();
  ExpectCorruptPayloadRejectedOrScoresInRange(TrainMixedModel(), mixed_rows);
}

TEST(ModelFileTest, RoundTripPreservesEncodingsAndLocalScorer) {
  const Model model = TrainMixedModel();
  ASSERT_EQ(model.schema.encoding(kLatencyColumn).transform(), Transform::kLog);
  ASSERT_EQ(model.schema.encoding(kLoadColumn).sentinels.size(), 1);
  ASSERT_FALSE(model.scoring.local->implications.empty());
  const Model decoded = DecodeModel(EncodeModel(model)).value();
  EXPECT_TRUE(decoded.schema == model.schema);
  EXPECT_TRUE(decoded.scoring == model.scoring);
  const Table rows = GenerateRequestTable(2, 100);
  EXPECT_EQ(ScoreTable(decoded, rows).scores, ScoreTable(model, rows).scores);
}

TEST(ModelFileTest, UsesFormatOneWhereItSuffices) {
  const auto get_format_version = [](const Table& table, ScoreMethod method) -> int {
    return EncodeModel(
        TrainModelOrDie(table, {.scoring = {.method = method}}))[kFormatVersionOffset];
  };
  EXPECT_EQ(get_format_version(MakeSmallTable(0), ScoreMethod::kCombined), 1);
  EXPECT_EQ(get_format_version(MakeSmallTable(0), ScoreMethod::kLocal), 2);
  EXPECT_EQ(get_format_version(GenerateRequestTable(1, 60), ScoreMethod::kCombined), 2);
}

TEST(ModelFileTest, RejectsCorruptEncodings) {
  using Encodings = std::vector<FeatureEncoding>;
  const std::vector<void (*)(Encodings&)> corruptions = {
      [](Encodings& encodings) { encodings.clear(); },
      [](Encodings& encodings) { encodings.emplace_back(); },
      [](Encodings& encodings) { encodings[kLatencyColumn].log_scale = -1; },
      [](Encodings& encodings) { encodings[kLatencyColumn].log_scale = kNaN; },
      [](Encodings& encodings) { encodings[kLatencyColumn].log_center = HUGE_VALF; },
      [](Encodings& encodings) { encodings[kLatencyColumn].first_indicator = 1000; },
      [](Encodings& encodings) { encodings[kLoadColumn].sentinels[0] = kNaN; },
      [](Encodings& encodings) { encodings[kLoadColumn].is_categorical = true; },
      [](Encodings& encodings) { encodings[kCountryColumn].is_categorical = false; },
      [](Encodings& encodings) { encodings[kCountryColumn].log_scale = 1; },
      [](Encodings& encodings) { encodings[kCountryColumn].categories.pop_back(); },
      [](Encodings& encodings) { encodings[kCountryColumn].categories = {"US", "FR", "DE"}; },
      [](Encodings& encodings) { encodings[kCountryColumn].categories = {"DE", "DE", "US"}; },
      [](Encodings& encodings) { encodings[kCountryColumn].categories[2].resize(257, 'x'); },
      [](Encodings& encodings) { encodings[kMethodColumn].first_indicator = 0; },
      [](Encodings& encodings) { encodings[kMethodColumn].first_indicator = ~0U; },
      [](Encodings& encodings) { --encodings[kMethodColumn].first_indicator; }};
  const Model valid_model = TrainMixedModel();
  for (std::size_t i = 0; i < corruptions.size(); ++i) {
    Model model = valid_model;
    corruptions[i](model.schema.encodings);
    EXPECT_THAT(GetStatusString(DecodeModel(EncodeModel(model))),
                IsError("INVALID_ARGUMENT", "model file"))
        << i;
  }
}

TEST(ModelFileTest, RejectsCorruptLocalScorer) {
  const std::vector<void (*)(LocalScorer&)> corruptions = {
      [](LocalScorer& scorer) { scorer.inverse_stddevs[0][0] = -1; },
      [](LocalScorer& scorer) {
        scorer.inverse_stddevs = Matrix(1, scorer.inverse_stddevs.width());
      },
      [](LocalScorer& scorer) { scorer.whitening[0][0] = kNaN; },
      [](LocalScorer& scorer) { scorer.whitening = Matrix(1, scorer.whitening.width()); },
      [](LocalScorer& scorer) { scorer.whitening = {}; },
      [](LocalScorer& scorer) { scorer.regions.pop_back(); },
      [](LocalScorer& scorer) { scorer.regions[0] = 1000; },
      [](LocalScorer& scorer) { scorer.regional_weight = kNaN; },
      [](LocalScorer& scorer) { scorer.implications[0].premise = 0; },
      [](LocalScorer& scorer) { scorer.implications[0].conclusion = 1000; },
      [](LocalScorer& scorer) {
        scorer.implications.resize(kMaxImplicationCount + 1, auto(scorer.implications[0]));
      },
      [](LocalScorer& scorer) { scorer.calibration = {}; }};
  const Model valid_model = TrainMixedModel();
  for (std::size_t i = 0; i < corruptions.size(); ++i) {
    Model model = valid_model;
    corruptions[i](*model.scoring.local);
    EXPECT_THAT(GetStatusString(DecodeModel(EncodeModel(model))),
                IsError("INVALID_ARGUMENT", "model file"))
        << i;
  }
}

}  // namespace
}  // namespace som
