#include "client/lib/target.h"

#include <gtest/gtest.h>

namespace som::client {
namespace {

TEST(TargetTest, IsLoopbackAcceptsOnlyLocalAddresses) {
  for (const char* server : {"127.0.0.1:1", "127.9.9.9", "LocalHost:1", "[::1]:1", "unix:/a"}) {
    EXPECT_TRUE(IsLoopback(server)) << server;
  }
  for (const char* server :
       {"127.0.0.1.invalid:1", "localhost.invalid:1", "192.0.2.1:1", "[::2]"}) {
    EXPECT_FALSE(IsLoopback(server)) << server;
  }
}

}  // namespace
}  // namespace som::client
