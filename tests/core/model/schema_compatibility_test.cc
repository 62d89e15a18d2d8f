#include "core/model/schema_compatibility.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/features/feature_schema.h"
#include "core/model/model.h"
#include "tests/core/request_log.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(SchemaCompatibilityTest, ReorderingMixedFeaturesPreservesScores) {
  const Model original = TrainModelOrDie(GenerateRequestTable(1, 500));
  const FeatureSchema served_schema{.features = {"method", "load", "country", "latency"}};
  Model reordered = original;
  ASSERT_TRUE(
      EnforceSchemaCompatibility(served_schema, /*allow_new_features=*/false, reordered).ok());
  EXPECT_TRUE(ValidateModel(reordered).ok());
  EXPECT_EQ(reordered.schema.features, served_schema.features);
  const Table rows = GenerateRequestTable(2, 100);
  EXPECT_THAT(ScoreTable(reordered, rows).scores,
              ElementsAreNear(ScoreTable(original, rows).scores));
}

}  // namespace
}  // namespace som
