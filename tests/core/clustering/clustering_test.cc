#include "core/clustering/clustering.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <functional>
#include <map>
#include <numbers>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/clustering/micro_clusters.h"
#include "core/dataset/training_options.h"
#include "core/inference/bmu_lookup.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

constexpr int kOutlierCluster = -1;

// Synthetic rows with ground-truth cluster labels.
class ClusteredData {
 public:
  ClusteredData(std::size_t feature_count, int seed)
      : table{.width = feature_count}, random_(seed) {}

  double DrawNormal() { return std::normal_distribution()(random_); }
  double DrawUniform() { return std::uniform_real_distribution()(random_); }

  void AddRow(int cluster, std::vector<double> row) {
    table.values.append_range(row);
    true_clusters.push_back(cluster);
  }

  // `center` is padded with zeros to the feature count.
  void AddBlob(int cluster, int row_count, std::vector<double> center, double stddev = 1) {
    center.resize(table.width);
    for (int i = 0; i < row_count; ++i) {
      std::vector<double> row = center;
      for (double& value : row) value += stddev * DrawNormal();
      AddRow(cluster, row);
    }
  }

  // Appends the column `name`, with the value `get_category(cluster)` in each row.
  void AddCategoryColumn(const std::string& name, auto get_category) {
    std::vector<double> categories;
    categories.reserve(true_clusters.size());
    for (const int cluster : true_clusters) categories.push_back(get_category(cluster));
    table = AppendColumn(table, name, categories);
  }

  void AddRandomCategoryColumn(const std::string& name, int category_count) {
    AddCategoryColumn(name, [&](int) { return std::floor(category_count * DrawUniform()); });
  }

  Table table;
  std::vector<int> true_clusters;

 private:
  std::mt19937 random_;
};

// Ignores rows in kOutlierCluster.
double ComputeAdjustedRandIndex(const ClusteredData& data, const Model& model,
                                const Clustering& clustering) {
  const BmuResults bmus = FindTableBmus(model, data.table);
  std::map<int, double> true_counts;
  std::map<int, double> predicted_counts;
  std::map<std::pair<int, int>, double> joint_counts;
  double row_count = 0;
  double true_pair_count = 0;
  double predicted_pair_count = 0;
  double joint_pair_count = 0;
  for (std::size_t i = 0; i < data.true_clusters.size(); ++i) {
    if (data.true_clusters[i] == kOutlierCluster) continue;
    const int predicted = clustering.cell_clusters[bmus.cells[i]];
    row_count += 1;
    true_pair_count += true_counts[data.true_clusters[i]]++;
    predicted_pair_count += predicted_counts[predicted]++;
    joint_pair_count += joint_counts[{data.true_clusters[i], predicted}]++;
  }
  const double expected_pair_count =
      true_pair_count * predicted_pair_count / (row_count * (row_count - 1) / 2);
  return (joint_pair_count - expected_pair_count) /
         ((true_pair_count + predicted_pair_count) / 2 - expected_pair_count);
}

// The blobs are well separated in every feature.
ClusteredData MakeThreeBlobs(std::size_t feature_count = 2, int seed = 0, int row_count = 100) {
  ClusteredData data(feature_count, seed);
  for (int cluster = 0; cluster < 3; ++cluster) {
    std::vector<double> center(feature_count);
    for (std::size_t f = 0; f < feature_count; ++f) center[f] = 9.0 * ((cluster + f) % 3) - 9;
    data.AddBlob(cluster, row_count, center);
  }
  return data;
}

// The parameter is the random seed. Odd seeds use a hexagonal lattice.
class ClusteringAutoCountTest : public testing::TestWithParam<int> {
 protected:
  static void ExpectClusters(std::size_t cluster_count, const ClusteredData& data,
                             TrainingOptions options = {}) {
    SCOPED_TRACE(std::format("{} rows, {} features", data.true_clusters.size(), data.table.width));
    options.lattice = GetParam() % 2 == 1 ? Lattice::kHex : Lattice::kRect;
    const Model model = TrainModelOrDie(data.table, options);
    const Clustering clustering = FindClusters(model).value();
    EXPECT_EQ(clustering.clusters.size(), cluster_count);
    if (cluster_count > 1) {
      EXPECT_GE(ComputeAdjustedRandIndex(data, model, clustering), 0.95);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Seeds, ClusteringAutoCountTest, testing::Range(0, 4));

TEST_P(ClusteringAutoCountTest, OneGaussianIsOneCluster) {
  for (const auto& [row_count, feature_count] :
       {std::pair(40, 2), {300, 2}, {3000, 1}, {3000, 2}, {300, 5}, {300, 50}, {100, 500}}) {
    ClusteredData data(feature_count, GetParam());
    data.AddBlob(0, row_count, {});
    ExpectClusters(1, data);
  }
}

TEST_P(ClusteringAutoCountTest, UniformDistributionIsOneCluster) {
  for (const int row_count : {100, 5000}) {
    ClusteredData data(2, GetParam());
    for (int i = 0; i < row_count; ++i) data.AddRow(0, {data.DrawUniform(), data.DrawUniform()});
    ExpectClusters(1, data);
  }
}

TEST_P(ClusteringAutoCountTest, PlaneInHighDimensionsIsOneCluster) {
  ClusteredData data(30, GetParam());
  for (int i = 0; i < 2000; ++i) {
    const double u = data.DrawUniform();
    const double v = data.DrawUniform();
    std::vector<double> row(30);
    for (int f = 0; f < 30; ++f) row[f] = u * std::cos(f) + v * std::sin(f);
    data.AddRow(0, row);
  }
  ExpectClusters(1, data);
}

TEST_P(ClusteringAutoCountTest, HeavyTailedDistributionIsOneCluster) {
  ClusteredData data(2, GetParam());
  for (int i = 0; i < 1000; ++i) {
    data.AddRow(0, {std::exp(data.DrawNormal()), std::exp(data.DrawNormal())});
  }
  ExpectClusters(1, data);
}

TEST_P(ClusteringAutoCountTest, FindsBlobsAcrossRowAndFeatureCounts) {
  for (const auto& [row_count, feature_count] :
       {std::pair(20, 2), {100, 1}, {1000, 2}, {100, 10}, {50, 200}}) {
    ExpectClusters(3, MakeThreeBlobs(feature_count, GetParam(), row_count));
  }
}

TEST_P(ClusteringAutoCountTest, FindsSixteenBlobs) {
  ClusteredData data(2, GetParam());
  for (int i = 0; i < 16; ++i) data.AddBlob(i, 100, {8.0 * (i % 4), 8 * std::floor(i / 4.0)});
  ExpectClusters(16, data);
}

TEST_P(ClusteringAutoCountTest, FindsClustersOfUnequalSizeAndVariance) {
  ClusteredData data(2, GetParam());
  data.AddBlob(0, 800, {0, 0}, 2);
  data.AddBlob(1, 150, {13, 0}, 1);
  data.AddBlob(2, 30, {0, 13}, 0.5);
  ExpectClusters(3, data);
}

TEST_P(ClusteringAutoCountTest, SeparatesElongatedObliqueClusters) {
  ClusteredData data(2, GetParam());
  for (int i = 0; i < 900; ++i) {
    const double major = 8 * data.DrawNormal();
    const double minor = 8 * (i % 3) + data.DrawNormal();
    data.AddRow(i % 3, {major + minor, major - minor});
  }
  ExpectClusters(3, data);
}

TEST_P(ClusteringAutoCountTest, SeparatesTwoMoons) {
  ClusteredData data(2, GetParam());
  for (int i = 0; i < 1000; ++i) {
    const double angle = std::numbers::pi * (data.DrawUniform() + i % 2);
    data.AddRow(i % 2, {i % 2 + std::cos(angle) + 0.06 * data.DrawNormal(),
                        0.5 * (i % 2) + std::sin(angle) + 0.06 * data.DrawNormal()});
  }
  ExpectClusters(2, data);
}

TEST_P(ClusteringAutoCountTest, OutliersDoNotCreateOrMergeClusters) {
  ClusteredData data = MakeThreeBlobs(2, GetParam(), 200);
  data.AddBlob(kOutlierCluster, 20, {}, 12);
  data.AddBlob(kOutlierCluster, 3, {}, 60);
  ExpectClusters(3, data);
}

TEST_P(ClusteringAutoCountTest, SupportsEveryMetricAndAlgorithm) {
  const ClusteredData data = MakeThreeBlobs(6, GetParam());
  ExpectClusters(3, data, {.metric = Metric::kCosine});
  ExpectClusters(3, data, {.metric = Metric::kManhattan});
  ExpectClusters(3, data, {.algorithm = Algorithm::kOnline});
  ExpectClusters(3, data, {.width = 10, .height = 10, .wrap_x = true, .wrap_y = true});
}

TEST_P(ClusteringAutoCountTest, IsInvariantToWeightScale) {
  for (const double weight : {1e-6, 1e6}) {
    ClusteredData data = MakeThreeBlobs(2, GetParam());
    data.table.weights.assign(data.true_clusters.size(), weight);
    ExpectClusters(3, data);
  }
}

TEST_P(ClusteringAutoCountTest, UnrelatedCategoriesDoNotSplitClusters) {
  for (const int category_count : {2, 5}) {
    ClusteredData blobs = MakeThreeBlobs(3, GetParam(), 300);
    blobs.AddRandomCategoryColumn("c", category_count);
    ExpectClusters(3, blobs, {.categorical_columns = {"c"}});

    ClusteredData gaussian(3, GetParam());
    gaussian.AddBlob(0, 900, {});
    gaussian.AddRandomCategoryColumn("c", category_count);
    ExpectClusters(1, gaussian, {.categorical_columns = {"c"}});
  }
}

TEST_P(ClusteringAutoCountTest, CellsWithMixedCategoriesDoNotMergeClusters) {
  ClusteredData data = MakeThreeBlobs(2, GetParam(), 1000);
  data.AddRandomCategoryColumn("a", 3);
  data.AddRandomCategoryColumn("b", 4);
  data.AddRandomCategoryColumn("c", 6);
  const Model model = TrainModelOrDie(data.table, {.categorical_columns = {"a", "b", "c"}});
  EXPECT_EQ(FindClusters(model)->clusters.size(), 3);
}

TEST_P(ClusteringAutoCountTest, FindsBlobsThatCategoryExplains) {
  ClusteredData data = MakeThreeBlobs(2, GetParam());
  data.AddCategoryColumn("c", std::identity());
  for (const Metric metric : {Metric::kEuclidean, Metric::kManhattan, Metric::kCosine}) {
    ExpectClusters(3, data, {.metric = metric, .categorical_columns = {"c"}});
  }
}

TEST_P(ClusteringAutoCountTest, UsesCategoriesWithoutNumericFeatures) {
  ClusteredData data(2, GetParam());
  for (int i = 0; i < 300; ++i) data.AddRow(i % 3, {1.0 * (i % 3), 10.0 * (i % 3)});
  ExpectClusters(3, data, {.categorical_columns = {"f0", "f1"}});
}

TEST(ClusteringTest, ExplicitCountSplitsByCategory) {
  ClusteredData data(1, 0);
  for (int cluster = 0; cluster < 2; ++cluster) data.AddBlob(cluster, 200, {});
  data.AddCategoryColumn("a", std::identity());
  data.AddCategoryColumn("b", std::identity());
  data.AddCategoryColumn("c", std::identity());
  const Model model = TrainModelOrDie(data.table, {.categorical_columns = {"a", "b", "c"}});
  EXPECT_EQ(ComputeAdjustedRandIndex(data, model, FindClusters(model, 2).value()), 1);
}

TEST(ClusteringTest, LargeMapIsClusteredDeterministically) {
  const ClusteredData data = MakeThreeBlobs(3, 0, 1500);
  const Model model = TrainModelOrDie(data.table, {.width = 50, .height = 50});
  ASSERT_GT(std::ranges::count_if(model.hits, [](double h) { return h > 0; }),
            MicroClusters::kMaxCount);
  const Clustering clustering = FindClusters(model).value();
  EXPECT_EQ(clustering.clusters.size(), 3);
  EXPECT_GE(ComputeAdjustedRandIndex(data, model, clustering), 0.99);
  EXPECT_EQ(FindClusters(model)->cell_clusters, clustering.cell_clusters);
}

TEST(ClusteringTest, IdenticalRowsAreOneCluster) {
  const Model model = TrainModelOrDie({.width = 2, .values = std::vector<double>(60, 7)});
  EXPECT_EQ(FindClusters(model)->clusters.size(), 1);
}

TEST(ClusteringTest, ExplicitCountMergesOrSplitsDensityClusters) {
  const Model model = TrainModelOrDie(MakeThreeBlobs().table);
  const Clustering automatic = FindClusters(model).value();
  for (const std::uint32_t cluster_count : {1, 2, 3, 4, 7, 30}) {
    const Clustering requested = FindClusters(model, cluster_count).value();
    ASSERT_EQ(requested.clusters.size(), cluster_count);
    EXPECT_TRUE(std::ranges::is_sorted(requested.clusters, std::greater(), &Cluster::hits));
    EXPECT_GT(requested.clusters.back().hits, 0);
    std::set<std::pair<int, int>> overlaps;
    for (std::size_t cell = 0; cell < model.hits.size(); ++cell) {
      overlaps.emplace(automatic.cell_clusters[cell], requested.cell_clusters[cell]);
    }
    EXPECT_EQ(overlaps.size(), std::max(cluster_count, 3U));
  }
}

TEST(ClusteringTest, RejectsCountAboveNonEmptyCellCount) {
  Model model = MakeModelFromCells({.width = 4}, {0, 1, 2, 3});
  model.hits[1] = 0;
  EXPECT_EQ(FindClusters(model, 3)->clusters.size(), 3);
  EXPECT_EQ(FindClusters(model, 4).status().message(),
            "cluster count must be <= 3 (the number of cells with hits), got 4");
  EXPECT_EQ(FindClusters(model, 257).status().message(), "cluster count must be <= 256, got 257");
}

TEST(ClusteringTest, ReportsLabelsAndFeatureDifferences) {
  Model model = MakeModelFromCells({.width = 4}, {0, 5, 2, 5, 100, 5, 100, 7});
  model.hits = {1, 1, 4, 4};
  model.labels = {.names = {"a", "b"},
                  .majority_labels = {0, kNoLabel, 0, 1},
                  .majority_fractions = {1, 0, 0.6F, 1}};
  const Clustering clustering = FindClusters(model, 2).value();
  EXPECT_EQ(clustering.cell_clusters, (std::vector<std::uint32_t>{1, 1, 0, 0}));

  const Cluster& small_cluster = clustering.clusters[1];
  EXPECT_EQ(small_cluster.cell_count, 2);
  EXPECT_EQ(small_cluster.hits, 2);
  EXPECT_EQ(small_cluster.label, "a");
  EXPECT_EQ(clustering.clusters[0].label, "b");
  EXPECT_EQ(small_cluster.features[0].feature, 0);
  EXPECT_NEAR(small_cluster.features[0].observed, 1, 1e-5);
  EXPECT_NEAR(small_cluster.features[0].expected, 80.2, 1e-5);
}

}  // namespace
}  // namespace som
