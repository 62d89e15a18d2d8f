#include "core/io/proto_conversion.h"

#include <google/protobuf/descriptor.h>
#include <gtest/gtest.h>

#include <optional>

namespace som {
namespace {

template <typename Enum>
class ProtoConversionTest : public testing::Test {};

using ConvertedEnums = testing::Types<Lattice, Algorithm, Metric, Scaling, NeighbourhoodShape,
                                      Decay, Initialization, RowOrder, ScoreMethod, Transform>;
TYPED_TEST_SUITE(ProtoConversionTest, ConvertedEnums);

TYPED_TEST(ProtoConversionTest, EverySpecifiedValueRoundTrips) {
  const auto* descriptor = google::protobuf::GetEnumDescriptor<ProtoEnum<TypeParam>>();
  // The value at index 0 is the unspecified one.
  for (int i = 1; i < descriptor->value_count(); ++i) {
    SCOPED_TRACE(descriptor->value(i)->name());
    const auto proto_value = static_cast<ProtoEnum<TypeParam>>(descriptor->value(i)->number());
    const std::optional<TypeParam> value = FromProto<TypeParam>(proto_value);
    ASSERT_TRUE(value.has_value());
    EXPECT_EQ(ToProto(*value), proto_value);
  }
}

TYPED_TEST(ProtoConversionTest, RejectsUnspecifiedAndUnknownValues) {
  for (const int number : {0, -1, 99}) {
    EXPECT_EQ(FromProto<TypeParam>(static_cast<ProtoEnum<TypeParam>>(number)), std::nullopt)
        << number;
  }
}

}  // namespace
}  // namespace som
