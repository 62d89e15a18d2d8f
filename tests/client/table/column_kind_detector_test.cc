#include "client/table/column_kind_detector.h"

#include <gtest/gtest.h>

#include <string_view>

namespace som::client {
namespace {

Column::Kind InferKindOfText(std::string_view field) {
  ColumnKindDetector detector;
  detector.AddField(field, FieldKind::kText);
  return detector.InferKind();
}

TEST(ColumnKindDetectorTest, DetectsDatesAndTimes) {
  for (const std::string_view field :
       {"2024-01-31", "2024/1/3", "2024-01", "2024.01.31", "1/31/24", "31.01.24", "31.1.2024",
        "12:30", "2024-01-31T12:30:00Z", "Jan 31, 2024"}) {
    EXPECT_EQ(InferKindOfText(field), Column::Kind::kDateTime) << field;
  }
}

TEST(ColumnKindDetectorTest, AddressesVersionsAndRangesAreText) {
  for (const std::string_view field :
       {"10.0.0.3", "10.10.10.10", "192.168.1.1", "1.2.3", "18-25", "1000-2000"}) {
    EXPECT_EQ(InferKindOfText(field), Column::Kind::kText) << field;
  }
}

}  // namespace
}  // namespace som::client
