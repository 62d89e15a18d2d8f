#include "core/dataset/category_counter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <string>

#include "tests/core/test_util.h"

namespace som {
namespace {

TEST(CategoryCounterTest, ListsMostFrequentValuesFirst) {
  CategoryCounter counter;
  for (const char* value : {"c", "b", "a", "b", "d", "b", "c"}) counter.AddValue(value);
  EXPECT_EQ(counter.value_count(), 4);
  EXPECT_THAT(counter.GetMostFrequent(2), ElementsAre("b", "c"));
  EXPECT_THAT(counter.GetMostFrequent(9), ElementsAre("b", "c", "a", "d"));
}

TEST(CategoryCounterTest, MillionDistinctValuesUseBoundedMemory) {
  CategoryCounter counter;
  std::size_t max_value_count = 0;
  std::size_t max_size_bytes = 0;
  for (int i = 0; i < 1'000'000; ++i) {
    counter.AddValue(std::to_string(i));
    max_value_count = std::max(max_value_count, counter.value_count());
    max_size_bytes = std::max(max_size_bytes, counter.size_bytes());
  }
  EXPECT_EQ(max_value_count, CategoryCounter::kCapacity);
  EXPECT_LT(max_size_bytes, 1U << 20U);
}

TEST(CategoryCounterTest, KeepsFrequentValueThatStartsLate) {
  CategoryCounter counter;
  for (int i = 0; i < 200'000; ++i) {
    counter.AddValue(i >= 100'000 && i % 500 == 0 ? "late" : std::to_string(i));
  }
  EXPECT_THAT(counter.GetMostFrequent(1), ElementsAre("late"));
}

TEST(CategoryCounterTest, HashIsInDocumentedRange) {
  for (int i = 0; i < 10'000; ++i) {
    const float hash = HashCategory(std::to_string(i));
    ASSERT_TRUE(hash >= 0x1p-99F && hash < 0x1p29F) << i;
  }
}

}  // namespace
}  // namespace som
