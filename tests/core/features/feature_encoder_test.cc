#include "core/features/feature_encoder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <format>
#include <span>
#include <utility>
#include <vector>

#include "core/dataset/dataset.h"
#include "core/dataset/dataset_builder.h"
#include "core/dataset/training_options.h"
#include "core/inference/bmu_lookup.h"
#include "core/model/model.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Returns a table that needs every kind of encoding, with missing and rare values.
Table MakeTableWithAllEncodings() {
  std::vector<LoggedRequest> requests = GenerateRequests(1, 700);
  for (std::size_t row = 0; row < requests.size(); ++row) {
    if (row % 20 == 3) requests[row].load = 9999;
    if (row % 50 == 4) requests[row].latency = kNaN;
    if (row % 30 == 5) requests[row].country = "";
    if (row % 100 == 6) requests[row].country = std::format("rare {}", row);
  }
  requests[7].method = "";
  return AppendColumn(MakeRequestTable(requests), "constant", MakeArithmeticSequence(700, 3, 0));
}

TEST(FeatureEncoderTest, TrainingAndInferenceEncodeRowsBitIdentically) {
  Table table = AddMissingValues(MakeRandomTable(1, 700, 19, 2), 0.01);
  for (std::size_t row = 0; row < table.row_count(); ++row) table[row][1] += 1e9;
  for (const Metric metric : {Metric::kEuclidean, Metric::kCosine, Metric::kManhattan}) {
    for (const Scaling scaling :
         {Scaling::kZScore, Scaling::kNone, Scaling::kMinMax, Scaling::kRobust}) {
      for (const bool has_feature_weight : {false, true}) {
        SCOPED_TRACE(std::format("metric {}, scaling {}, has_feature_weight {}",
                                 std::to_underlying(metric), std::to_underlying(scaling),
                                 has_feature_weight));
        TrainingOptions options{.metric = metric, .scaling = scaling, .epochs = 0};
        if (has_feature_weight) options.feature_weights = {{"f2", 3}};
        DatasetBuilder builder = DatasetBuilder::Create(options).value();
        ASSERT_TRUE(builder.AddRows(table.ToRowBatch()).ok());
        const Dataset dataset = builder.Build().value();

        const Model model = TrainModelOrDie(table, options);
        const EncodedRows encoded = model.encoder().EncodeRows(table.ToRowBatch()).value();
        EXPECT_THAT(encoded.errors, IsEmpty());
        EXPECT_TRUE(std::ranges::equal(std::as_bytes(encoded.rows.values()),
                                       std::as_bytes(dataset.rows.values())));
      }
    }
  }
}

TEST(FeatureEncoderTest, InvalidRowDoesNotFailBatch) {
  const BmuResults bmus = FindTableBmus(
      MakeCalibratedModelFromCells({.width = 2, .values = {1, 0, 0, 1}}, Metric::kCosine),
      {.width = 2, .values = {kNaN, kNaN, 0, 2, 1, HUGE_VAL, 0, 0, 3, 1}});
  EXPECT_THAT(bmus.cells, ElementsAre(kNoCell, 1, kNoCell, kNoCell, 0));
  ASSERT_EQ(bmus.errors.size(), 3);
  EXPECT_THAT(bmus.errors[0].message, HasSubstr("missing"));
  EXPECT_THAT(bmus.errors[1].message, HasSubstr("\"f1\": the value is infinite"));
  EXPECT_THAT(bmus.errors[2].message, HasSubstr("zero"));
  EXPECT_TRUE(std::isnan(bmus.distances[3]));
}

TEST(FeatureEncoderTest, CosineMetricAcceptsAnyRowNorm) {
  const Model model =
      MakeCalibratedModelFromCells({.width = 2, .values = {1, 0, 0, 1}}, Metric::kCosine);
  const BmuResults bmus =
      FindTableBmus(model, {.width = 2, .values = {1e299, 1e300, 1e-60, 1e-59}});
  EXPECT_THAT(bmus.cells, ElementsAre(1, 1));
  EXPECT_THAT(bmus.distances, Each(DoubleNear(1 - 10 / std::sqrt(101), 1e-6)));
}

TEST(FeatureEncoderTest, MixedRowsEncodeBitIdenticallyInAnyBatchSize) {
  const Table table = MakeTableWithAllEncodings();
  for (const TrainingOptions& options :
       {TrainingOptions(),
        TrainingOptions{.metric = Metric::kManhattan, .feature_weights = {{"country", 3}}},
        TrainingOptions{.metric = Metric::kCosine, .transforms = {{"latency", Transform::kLog}}},
        TrainingOptions{.scaling = Scaling::kRobust, .transforms = {{"load", Transform::kLog}}}}) {
    const Model model = TrainModelOrDie(table, options);
    for (const std::size_t batch_row_count : {1, 17, 129, 700}) {
      SCOPED_TRACE(std::format("metric {}, scaling {}, batch_row_count {}",
                               std::to_underlying(model.metric),
                               std::to_underlying(model.scaler.kind), batch_row_count));
      DatasetBuilder builder = DatasetBuilder::Create(options).value();
      std::vector<float> encoded_values;
      for (std::size_t row = 0; row < table.row_count(); row += batch_row_count) {
        const RowBatch batch = table.ToRowBatch().Slice(row, batch_row_count);
        ASSERT_TRUE(builder.AddRows(batch).ok());
        const EncodedRows encoded = model.encoder().EncodeRows(batch).value();
        encoded_values.append_range(encoded.rows.values());
      }
      const Dataset dataset = builder.Build().value();
      EXPECT_TRUE(dataset.schema == model.schema);
      EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(encoded_values)),
                                     std::as_bytes(dataset.rows.values())));
    }
  }
}

TEST(FeatureEncoderTest, DecodingInvertsEncoding) {
  const Model model = TrainModelOrDie(MakeTableWithAllEncodings());
  ASSERT_EQ(model.schema.encoding(kLatencyColumn).transform(), Transform::kLog);
  const FeatureEncoder encoder = model.encoder();
  EXPECT_THAT(encoder.DecodeSentinels(kLoadColumn), ElementsAre(9999));

  const std::vector<LoggedRequest> requests = GenerateRequests(2, 100);
  const Table table =
      AppendColumn(MakeRequestTable(requests), "constant", MakeArithmeticSequence(100, -47, 1));
  const Matrix rows = encoder.EncodeRows(table.ToRowBatch()).value().rows;
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    for (const std::size_t feature : {kLatencyColumn, kLoadColumn, table.width - 1}) {
      const double value = table[row][feature];
      const double tolerance = 1e-5 * (1 + std::abs(value));
      EXPECT_NEAR(encoder.DecodeValue(feature, rows[row][feature]), value, tolerance);
      EXPECT_NEAR(encoder.EncodeValue(feature, value), rows[row][feature], 1e-5);
    }
    EXPECT_EQ(encoder.DecodeCategory(kCountryColumn, rows[row]), requests[row].country);
    EXPECT_EQ(encoder.DecodeCategory(kMethodColumn, rows[row]), requests[row].method);
  }
}

TEST(FeatureEncoderTest, DecodesUnknownAndMissingCategories) {
  const Model model = TrainModelOrDie(GenerateRequestTable(1, 300));
  const FeatureEncoder encoder = model.encoder();
  const Matrix rows =
      encoder.EncodeRows(MakeRequestTable({{.country = "KP"}, {.country = ""}}).ToRowBatch())
          .value()
          .rows;
  EXPECT_EQ(encoder.DecodeCategory(kCountryColumn, rows[0]), kOtherCategory);
  EXPECT_THAT(encoder.DecodeCategoryFractions(kCountryColumn, rows[0]), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(encoder.DecodeCategoryFractions(kCountryColumn, rows[1]), Each(IsNan()));
}

TEST(FeatureEncoderTest, AllMissingRowFailsEvenIfMissingIsCategory) {
  const Model model = TrainModelOrDie(MakeTableWithAllEncodings());
  ASSERT_THAT(model.schema.encoding(kCountryColumn).categories, Contains(""));
  const BmuResults bmus = FindTableBmus(model, RepeatRow(std::vector(5, kNaN), 1));
  ASSERT_EQ(bmus.errors.size(), 1);
  EXPECT_EQ(bmus.errors[0].message, "every value is missing");
}

TEST(FeatureEncoderTest, UnparsableTextFailsOnlyItsRow) {
  const Model model = MakeCalibratedModelFromCells({.values = {0, 10}, .columns = {"size"}});
  const BmuResults bmus =
      FindTableBmus(model, AppendTextColumn({.width = 0}, "size", {"9", "-", "1"}));
  EXPECT_THAT(bmus.cells, ElementsAre(1, kNoCell, 0));
  ASSERT_EQ(bmus.errors.size(), 1);
  EXPECT_EQ(bmus.errors[0].message, "column \"size\": the value is not a number");
}

TEST(FeatureEncoderTest, LogTransformAcceptsValueBeyondFloatRange) {
  const Model model = TrainModelOrDie(GenerateRequestTable(1, 300));
  const Scores scores =
      ScoreTable(model, MakeRequestTable({{.latency = 1e300}, {.latency = -1e300}}));
  EXPECT_THAT(scores.errors, IsEmpty());
  EXPECT_THAT(scores.is_anomaly, Each(1));
  EXPECT_THAT(scores.distances, Each(Lt(1e4)));
}

}  // namespace
}  // namespace som
