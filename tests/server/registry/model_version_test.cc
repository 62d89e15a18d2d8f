#include "server/registry/model_version.h"

#include <gtest/gtest.h>

#include <memory>
#include <thread>

#include "core/clustering/clustering.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

using ModelVersionTest = RegistryTestBase;

TEST_F(ModelVersionTest, CachesClusterings) {
  PublishModel("m");
  const ModelHandle handle = registry->FindVersion("m").value();
  const auto clustering = handle->GetClustering(2).value();
  EXPECT_EQ(clustering->clusters.size(), 2);
  EXPECT_EQ(handle->GetClustering(3).value()->clusters.size(), 3);
  EXPECT_EQ(handle->GetClustering(2).value(), clustering);
}

TEST_F(ModelVersionTest, BackgroundClusteringDoesNotBlockOtherCallers) {
  PublishModel("m");
  const ModelHandle handle = registry->FindVersion("m").value();
  std::shared_ptr<const Clustering> foreground_result;
  const auto compute_clustering = [&] {
    EXPECT_EQ(foreground_result, nullptr) << "expected a cache hit";
    std::jthread([&] { foreground_result = handle->GetClustering(2).value(); }).join();
    return FindClusters(handle->model(), 2);
  };
  const auto background_result = handle->GetClustering(2, compute_clustering).value();
  EXPECT_EQ(background_result, foreground_result);
  EXPECT_EQ(handle->GetClustering(2, compute_clustering).value(), background_result);
}

}  // namespace
}  // namespace som::server
