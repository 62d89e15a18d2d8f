#include "core/visualization/text_format.h"

#include <gtest/gtest.h>

namespace som {
namespace {

TEST(TextFormatTest, TruncatesByDisplayWidthAtCharacterBoundary) {
  EXPECT_EQ(TruncateToWidth("温度温度", 8), "温度温度");
  EXPECT_EQ(TruncateToWidth("温度温度", 6), "温度…");
}

TEST(TextFormatTest, NumberPrecisionDependsOnMagnitudeAndSpread) {
  EXPECT_EQ(FormatDisplayNumber(0.123456), "0.123");
  EXPECT_EQ(FormatDisplayNumber(123456.7), "123457");
  EXPECT_EQ(FormatDisplayNumber(999.99), "1000");
  EXPECT_EQ(FormatDisplayNumber(1e9 + 0.25, 1), "1000000000.25");
}

}  // namespace
}  // namespace som
