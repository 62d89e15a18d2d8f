#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <random>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_replace.h"
#include "core/dataset/training_options.h"
#include "core/inference/bmu_lookup.h"
#include "core/io/som_pak.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

// The features have very different scales, so the BMUs depend on the scaler.
Table MakeMixedScaleTable() {
  Table table{.width = 3, .columns = {"two words", "100%20", "line\nbreak"}};
  std::mt19937 random;
  std::normal_distribution normal;
  for (int row = 0; row < 100; ++row) {
    table.values.append_range(
        std::vector{normal(random), 1e3 * normal(random), 5 + 1e-3 * normal(random)});
    table.labels.emplace_back(row % 2 == 0 ? "weight=1" : "a b");
  }
  return table;
}

// Training gives "bytes" and "constant" a log transform.
Table MakeHeavyTailedTable() {
  Table table{.width = 3, .columns = {"plain", "bytes", "constant"}};
  std::mt19937 random;
  std::normal_distribution normal;
  std::uniform_real_distribution uniform;
  for (int row = 0; row < 200; ++row) {
    table.values.append_range(std::vector{normal(random), std::exp(12 * uniform(random)), 7.0});
  }
  return table;
}

TEST(SomPakWriterTest, WritesStandardFormat) {
  const CodFile file =
      *ExportCod(MakeModelFromCells({.width = 2, .lattice = Lattice::kHex}, {1, 2.5, -3, 4}), {});
  EXPECT_THAT(file.text, StartsWith("2 hexa 2 1 gaussian\n#n f0 f1\n"));
  EXPECT_THAT(file.text, EndsWith("\n1 2.5\n-3 4\n"));
  EXPECT_THAT(file.text, Not(HasSubstr("log_")));
  EXPECT_THAT(file.warnings, ElementsAre(HasSubstr("no hits")));
}

TEST(SomPakWriterTest, WarnsAboutUnrepresentableSettings) {
  const Model model =
      TrainModelOrDie(MakeMixedScaleTable(), {.wrap_x = true, .metric = Metric::kManhattan});
  EXPECT_THAT(ExportCod(model, {})->warnings,
              ElementsAre(HasSubstr("no hits"), HasSubstr("scaled"), HasSubstr("manhattan"),
                          HasSubstr("the map wraps"), HasSubstr("%20")));
}

TEST(SomPakWriterTest, RoundTripPreservesBmus) {
  const Table table = MakeMixedScaleTable();
  for (const TrainingOptions& options : std::vector<TrainingOptions>{
           {},
           {.width = 4, .height = 6, .lattice = Lattice::kHex, .wrap_y = true},
           {.metric = Metric::kCosine, .scaling = Scaling::kZScore},
           {.metric = Metric::kManhattan, .feature_weights = {{"two words", 9}}}}) {
    const Model original = TrainModelOrDie(table, options);
    const Model imported = ImportCod(ExportCod(original, {})->text).value();
    EXPECT_EQ(ValidateModel(imported), absl::OkStatus());
    EXPECT_EQ(imported.grid, original.grid);
    EXPECT_EQ(imported.schema.features, original.schema.features);
    EXPECT_EQ(imported.labels.names, original.labels.names);
    EXPECT_EQ(imported.labels.majority_labels, original.labels.majority_labels);
    EXPECT_EQ(FindTableBmus(imported, table).cells, FindTableBmus(original, table).cells);
    EXPECT_THAT(FindTableBmus(imported, table).distances,
                ElementsAreNear(FindTableBmus(original, table).distances));
  }
}

TEST(SomPakWriterTest, RoundTripPreservesLogTransforms) {
  const Table table = MakeHeavyTailedTable();
  for (const TrainingOptions& options : std::vector<TrainingOptions>{
           {},
           {.metric = Metric::kCosine,
            .scaling = Scaling::kZScore,
            .transforms = {{"bytes", Transform::kLog}}},
           {.feature_weights = {{"bytes", 9}}, .transforms = {{"plain", Transform::kLog}}}}) {
    const Model original = TrainModelOrDie(table, options);
    const Model imported = ImportCod(ExportCod(original).text).value();
    EXPECT_EQ(ValidateModel(imported), absl::OkStatus());
    EXPECT_EQ(imported.schema.encoding(1).transform(), Transform::kLog);
    const Table rows = Table(table).Append({.width = 3, .values = {0, 0, 7.001, 1, -50, 7}});
    const BmuResults expected = FindTableBmus(original, rows);
    for (const Model& copy : {imported, ImportCod(ExportCod(imported).text).value()}) {
      EXPECT_EQ(FindTableBmus(copy, rows).cells, expected.cells);
      EXPECT_THAT(FindTableBmus(copy, rows).distances, ElementsAreNear(expected.distances));
    }
  }
}

TEST(SomPakWriterTest, LogTransformedCellsAreInOriginalUnits) {
  const Model model = TrainModelOrDie(MakeHeavyTailedTable());
  const CodFile file = ExportCod(model);
  EXPECT_THAT(file.warnings,
              ElementsAre(HasSubstr("no hits"), HasSubstr(R"(logarithm of "bytes", "constant")")));

  // Other programs read the `#somd` lines as comments.
  const Table cells =
      GetUnscaledCodebook(ImportCod(absl::StrReplaceAll(file.text, {{"#somd", "#"}})).value());
  EXPECT_THAT(cells.values, testing::Pointwise(DoubleNear(0.1), GetUnscaledCodebook(model).values));
}

TEST(SomPakWriterTest, WarnsAboutSentinels) {
  Table table = MakeHeavyTailedTable();
  for (std::size_t row = 0; row < 10; ++row) table[row][0] = 9999;
  const CodFile file = ExportCod(TrainModelOrDie(table));
  EXPECT_THAT(file.warnings, Contains(HasSubstr(R"(sentinel values of "plain")")));
  const Model imported = ImportCod(file.text).value();
  EXPECT_EQ(ValidateModel(imported), absl::OkStatus());
  EXPECT_EQ(imported.cells.width(), 3);
}

TEST(SomPakWriterTest, RejectsCategoricalFeature) {
  const Model model = TrainModelOrDie(
      {.width = 2, .values = {1, 200, 5, 200, 2, 404, 3, 404}, .columns = {"size", "status"}},
      {.categorical_columns = {"status"}});
  EXPECT_THAT(GetStatusString(ExportCod(model, {})),
              AllOf(StartsWith("FAILED_PRECONDITION"), HasSubstr(R"(categorical feature "status")"),
                    HasSubstr("native format")));
}

}  // namespace
}  // namespace som
