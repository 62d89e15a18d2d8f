#include "core/dataset/categorical_columns.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <format>
#include <string>
#include <vector>

#include "core/base/limits.h"
#include "core/dataset/training_options.h"
#include "core/model/model.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// Returns the columns of a request table that are categorical with `options`.
std::vector<std::string> InferCategoricalNames(const TrainingOptions& options) {
  const Table table = MakeRequestTable({{}});
  const CategoricalColumns columns =
      CategoricalColumns::Create(options, table.columns, table.ToRowBatch()).value();
  std::vector<std::string> names;
  for (std::size_t column = 0; column < table.width; ++column) {
    if (columns.HasColumn(column)) names.push_back(table.columns[column]);
  }
  return names;
}

// Trains on one numeric column and one text column, which has index 1.
Model TrainWithTextColumn(const std::vector<std::string>& values,
                          const TrainingOptions& options = {}) {
  return TrainModelOrDie(AppendTextColumn(MakeRandomTable(1, values.size(), 1), "text", values),
                         options);
}

TEST(CategoricalColumnsTest, OptionsOverrideServedVersionWhichOverridesText) {
  TrainingOptions options;
  EXPECT_THAT(InferCategoricalNames(options), ElementsAre("country", "method"));

  options.served_schema =
      FeatureSchema{.features = {"load", "country"}, .encodings = {{.is_categorical = true}, {}}};
  EXPECT_THAT(InferCategoricalNames(options), ElementsAre("load", "method"));

  options.categorical_columns = {"latency", "country", "latency"};
  options.numeric_columns = {"load", "method"};
  EXPECT_THAT(InferCategoricalNames(options), ElementsAre("latency", "country"));
}

TEST(CategoricalColumnsTest, InvalidTypeErrorNamesColumn) {
  const auto get_training_status = [](const TrainingOptions& options) {
    return GetStatusString(TrainAndValidate(GenerateRequestTable(1, 50), options));
  };
  EXPECT_THAT(get_training_status({.categorical_columns = {"port"}}),
              AllOf(HasSubstr("categorical_columns"), HasSubstr("\"port\"")));
  EXPECT_THAT(get_training_status({.categorical_columns = {"load"}, .numeric_columns = {"load"}}),
              HasSubstr("\"load\" is in both"));
  EXPECT_THAT(get_training_status({.numeric_columns = {"country"}}),
              HasSubstr("row 0, column \"country\": the value is not a number"));
}

TEST(CategoricalColumnsTest, VocabularyHasRepeatedValuesInByteOrder) {
  EXPECT_THAT(
      TrainWithTextColumn({"b", "once", "B", "b", "", "B", "b"}).schema.encoding(1).categories,
      ElementsAre("B", "b"));
  EXPECT_THAT(TrainWithTextColumn({"b", "", "b", ""}).schema.encoding(1).categories,
              ElementsAre("", "b"));
}

TEST(CategoricalColumnsTest, VocabularyOmitsInvalidUtf8) {
  EXPECT_THAT(TrainWithTextColumn({"ä", "\xe4", "ä", "\xe4"}).schema.encoding(1).categories,
              ElementsAre("ä"));
}

TEST(CategoricalColumnsTest, VocabularyKeepsMostFrequentValuesUpToLimit) {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < 2 * kMaxCategories; ++i) {
    const bool is_frequent = i >= kMaxCategories;
    values.insert(values.end(), is_frequent ? 3 : 2,
                  std::format("{} {}", is_frequent ? "top" : "rare", i));
  }
  const std::vector<std::string> categories =
      TrainWithTextColumn(values).schema.encoding(1).categories;
  EXPECT_EQ(categories.size(), kMaxCategories);
  EXPECT_THAT(categories, Each(StartsWith("top")));
}

TEST(CategoricalColumnsTest, NumbersAreCategoriesOnRequest) {
  const Table table{.values = {200, 404, 200, 404, 200}, .columns = {"status"}};
  const Model model = TrainModelOrDie(table, {.categorical_columns = {"status"}});
  EXPECT_THAT(model.schema.encoding(0).categories, ElementsAre("200", "404"));
  EXPECT_EQ(ScoreTable(model, AppendTextColumn({.width = 0}, "status",
                                               {"200", "404.0", "200", "404", "200"}))
                .scores,
            ScoreTable(model, table).scores);
}

TEST(CategoricalColumnsTest, TextIsParsedOnRequest) {
  const Model model = TrainWithTextColumn({"1.5", "4", "2", "4"}, {.numeric_columns = {"text"}});
  EXPECT_TRUE(model.cells == TrainModelOrDie(AppendColumn(MakeRandomTable(1, 4, 1), "text",
                                                          std::vector{1.5, 4.0, 2.0, 4.0}))
                                 .cells);
}

TEST(CategoricalColumnsTest, ExcludesIdentifierWithoutQuotingItsValues) {
  std::vector<std::string> values(200);
  for (std::size_t row = 0; row < values.size(); ++row) values[row] = std::format("secret {}", row);
  const Model model = TrainWithTextColumn(values);
  EXPECT_THAT(model.schema.features, ElementsAre("f0"));
  EXPECT_THAT(model.training.warnings,
              ElementsAre(AllOf(HasSubstr("column \"text\" looks like an identifier"),
                                Not(HasSubstr("secret")))));
}

TEST(CategoricalColumnsTest, ExcludesTextColumnThatServedVersionLacks) {
  const Table table = GenerateRequestTable(1, 200);
  TrainingOptions options{.served_schema = FeatureSchema{.features = {"latency", "load"}}};
  EXPECT_THAT(TrainModelOrDie(table, options).schema.features, ElementsAre("latency", "load"));
  options.allow_new_features = true;
  EXPECT_EQ(TrainModelOrDie(table, options).schema.features, table.columns);
}

}  // namespace
}  // namespace som
