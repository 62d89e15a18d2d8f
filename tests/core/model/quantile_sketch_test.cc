#include "core/model/quantile_sketch.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace som {
namespace {

struct WeightedScores {
  std::vector<float> scores;
  std::vector<float> weights;

  WeightedScores(std::size_t count, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    for (std::size_t i = 0; i < count; ++i) {
      scores.push_back(std::exponential_distribution<float>()(random));
      weights.push_back(std::uniform_real_distribution<float>(0.5, 2)(random));
    }
  }

  double SumWeightAtOrAbove(float score) const {
    double weight = 0;
    for (std::size_t i = 0; i < scores.size(); ++i) weight += scores[i] >= score ? weights[i] : 0;
    return weight;
  }
};

TEST(QuantileSketchTest, CumulativeWeightIsWithinOnePercent) {
  const WeightedScores sample(150'000, 1);
  const QuantileSketch sketch = BuildSketch(sample.scores, sample.weights);
  EXPECT_LT(sketch.scores.size(), 1200U);
  for (const float score : {0.0F, 0.3F, 1.0F, 3.0F, 5.0F, 7.0F, 9.0F}) {
    EXPECT_NEAR(
        sketch.GetTopWeight(sketch.CountPointsAtOrAbove(score)) / sample.SumWeightAtOrAbove(score),
        1, 0.01);
  }
}

TEST(QuantileSketchTest, DecayedMergesKeepSizeAndErrorBounded) {
  constexpr double kDecayFactor = 0.99;
  QuantileSketch sketch;
  std::vector<std::pair<float, double>> expected_weights = {{0.5, 0}, {2, 0}, {4, 0}, {6, 0}};
  for (int step = 0; step < 600; ++step) {
    const WeightedScores sample(200, step);
    sketch = MergeSketches(sketch, kDecayFactor, BuildSketch(sample.scores, sample.weights));
    for (auto& [score, weight] : expected_weights) {
      weight = kDecayFactor * weight + sample.SumWeightAtOrAbove(score);
    }
  }
  EXPECT_LT(sketch.scores.size(), 1200U);
  for (const auto& [score, weight] : expected_weights) {
    EXPECT_NEAR(sketch.GetTopWeight(sketch.CountPointsAtOrAbove(score)) / weight, 1, 0.04) << score;
  }
}

TEST(QuantileSketchTest, CountsTiesExactly) {
  std::vector<float> scores(10'000);
  for (std::size_t i = 0; i < scores.size(); ++i) scores[i] = static_cast<float>(i % 4);
  const QuantileSketch sketch = BuildSketch(scores, {});
  EXPECT_EQ(sketch.scores, (std::vector<float>{3, 2, 1, 0}));
  EXPECT_EQ(sketch.cumulative_weights, (std::vector<double>{2500, 5000, 7500, 10'000}));
}

}  // namespace
}  // namespace som
