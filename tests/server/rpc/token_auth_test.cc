#include "server/rpc/token_auth.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/status/status.h"

namespace som::server {
namespace {

using testing::HasSubstr;

TEST(TokenSetTest, AuthorizeEnforcesRole) {
  const TokenSet tokens =
      *TokenSet::Parse("# team\r\nread reader-0123456789\r\n\r\n\twrite  writer-0123456789");
  EXPECT_TRUE(tokens.Authorize("Bearer reader-0123456789", Role::kRead).ok());
  EXPECT_TRUE(tokens.Authorize("bearer writer-0123456789", Role::kRead).ok());
  EXPECT_TRUE(tokens.Authorize("Bearer writer-0123456789", Role::kWrite).ok());
  EXPECT_TRUE(absl::IsPermissionDenied(tokens.Authorize("Bearer reader-0123456789", Role::kWrite)));
  for (const char* header : {"", "Bearer ", "reader-0123456789", "Bearer reader-012345678"}) {
    EXPECT_TRUE(absl::IsUnauthenticated(tokens.Authorize(header, Role::kRead))) << header;
  }
}

TEST(TokenSetTest, ParseErrorReportsLineNumberWithoutToken) {
  for (const std::string line :
       {"secret-0123456789", "admin secret-0123456789", "read secret", "write secret-9876543210"}) {
    const std::string error =
        TokenSet::Parse("read secret-9876543210\n" + line).status().ToString();
    EXPECT_THAT(error, HasSubstr("line 2"));
    EXPECT_THAT(error, Not(HasSubstr("secret")));
  }
}

}  // namespace
}  // namespace som::server
