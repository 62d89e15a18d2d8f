#include "server/net/endpoint.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace som::server {
namespace {

using testing::HasSubstr;

TEST(EndpointTest, NonLoopbackAddressRequiresAuthentication) {
  for (const char* address : {"127.0.0.1:0", "127.8.0.1:1", "localhost:1", "[::1]:65535"}) {
    EXPECT_TRUE(ValidateEndpoint(Endpoint{.address = address}).ok()) << address;
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1"}) {
    EXPECT_THAT(ValidateEndpoint(Endpoint{.address = address}).ToString(),
                HasSubstr("--token-file"));
    EXPECT_TRUE(ValidateEndpoint(Endpoint{.address = address, .token_file = "tokens"}).ok());
    EXPECT_TRUE(ValidateEndpoint(Endpoint{.address = address, .allow_unauthenticated = true}).ok());
  }
}

TEST(EndpointTest, RejectsAddressWithoutValidHostAndPort) {
  for (const char* address :
       {"", "50051", ":1", "localhost", "localhost:", "localhost:65536", "localhost:1x", "::1"}) {
    EXPECT_THAT(ValidateEndpoint(Endpoint{.address = address}).ToString(), HasSubstr("HOST:PORT"))
        << address;
  }
}

}  // namespace
}  // namespace som::server
