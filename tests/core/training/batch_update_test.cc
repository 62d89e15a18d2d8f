#include "core/training/batch_update.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>

#include "core/model/model.h"
#include "tests/core/reference_som.h"
#include "tests/core/test_models.h"
#include "tests/core/training/trainer_test_util.h"

namespace som {
namespace {

TEST(BatchUpdateTest, MatchesReferenceImplementation) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    RandomTrainingCase test_case(seed, Algorithm::kBatch);
    // Truncated neighbourhoods can produce identical cells, and rounding would then decide the BMU.
    if (test_case.options.neighbourhood != NeighbourhoodShape::kGaussian) {
      test_case.options.sigma = {.start = 0.9, .end = 1.3};
      test_case.options.epochs = 2;
    }
    for (std::size_t row = 0; seed % 2 == 1 && row < 40; ++row) {
      test_case.rows.weights.push_back(static_cast<double>(row % 4) / 2);
    }
    const Model model = TrainModelOrDie(test_case.rows, test_case.options);
    EXPECT_LT(ComputeMaxAbsDifference(GetUnscaledCodebook(model),
                                      TrainReferenceBatch(model, test_case.rows, test_case.cells)),
              1e-5)
        << seed;
  }
}

}  // namespace
}  // namespace som
