#include "server/util/memory_budget.h"

#include <gtest/gtest.h>

#include <cstddef>

#include "tests/server/test_util.h"

namespace som::server {
namespace {

TEST(MemoryBudgetTest, ReservesHeadroomForServingAndAlwaysAllowsShrinking) {
  constexpr std::size_t kMiB = 1 << 20;
  MemoryBudget budget(8 * kMiB, /*headroom_bytes=*/kMiB);
  MemoryReservation upload(budget);
  MemoryReservation lookup(budget, ReservationPriority::kServing);
  MemoryReservation result(budget, ReservationPriority::kOvercommit);
  ASSERT_EQ(upload.Resize(7 * kMiB, "the upload"), kOkStatus);
  EXPECT_TRUE(StatusIs(upload.Resize(7 * kMiB + 1, "the upload"), StatusCode::kResourceExhausted,
                       "needs 7.1 MiB, but only 7.0"));
  EXPECT_EQ(lookup.Resize(kMiB, "the response"), kOkStatus);
  EXPECT_EQ(result.Resize(9 * kMiB, "the model"), kOkStatus);
  EXPECT_TRUE(StatusIs(lookup.Resize(kMiB + 1, "the response"), StatusCode::kResourceExhausted,
                       "only 0.0"));
  EXPECT_EQ(upload.Resize(kMiB, "the upload"), kOkStatus);
  EXPECT_EQ(budget.used_bytes(), 11 * kMiB);
}

}  // namespace
}  // namespace som::server
