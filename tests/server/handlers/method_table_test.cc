#include "server/handlers/method_table.h"

#include <google/protobuf/descriptor.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace som::server {
namespace {

TEST(MethodTableTest, MatchesServiceDescriptors) {
  for (const char* name :
       {"som.v1.SomService", "grpc.health.v1.Health", "inference.GRPCInferenceService"}) {
    const auto* service =
        google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name);
    ASSERT_NE(service, nullptr);
    EXPECT_EQ(std::ranges::count(GetMethodTable(), name, &Method::service),
              service->method_count());
    for (int i = 0; i < service->method_count(); ++i) {
      const auto& descriptor = *service->method(i);
      const auto method = std::ranges::find(GetMethodTable(), descriptor.name(), &Method::name);
      ASSERT_NE(method, GetMethodTable().end()) << descriptor.name();
      EXPECT_EQ(method->is_streaming,
                descriptor.client_streaming() || descriptor.server_streaming());
    }
  }
}

}  // namespace
}  // namespace som::server
