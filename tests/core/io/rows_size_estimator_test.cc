#include "core/io/rows_size_estimator.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <optional>
#include <string>

#include "som/v1/training.pb.h"
#include "tests/core/proto_test_util.h"

namespace som {
namespace {

std::optional<std::size_t> EstimateTrainRequestSize(const std::string& bytes,
                                                    v1::TrainRequest& message) {
  google::protobuf::io::ArrayInputStream input(bytes.data(), static_cast<int>(bytes.size()), 100);
  return EstimateParsedSize(input, bytes.size(), message);
}

TEST(RowsSizeEstimatorTest, EstimateCoversManyEmptyLabels) {
  v1::TrainRequest sent;
  for (int i = 0; i < 10'000; ++i) sent.mutable_rows()->add_labels();
  v1::TrainRequest received;
  EXPECT_GE(EstimateTrainRequestSize(sent.SerializeAsString(), received), sent.SpaceUsedLong());
}

TEST(RowsSizeEstimatorTest, ReservesValueCapacityWithoutChangingMessage) {
  auto sent = ParseTextProto<v1::TrainRequest>("model: 'm' settings { epochs: 1 }");
  sent.mutable_rows()->mutable_floats()->Resize(10'000, 1);
  const std::string bytes = sent.SerializeAsString();
  v1::TrainRequest received;
  EXPECT_LT(EstimateTrainRequestSize(bytes, received).value(), 41'000);
  EXPECT_GE(received.rows().floats().Capacity(), 10'000);
  ASSERT_TRUE(received.MergeFromString(bytes));
  EXPECT_EQ(received.SerializeAsString(), bytes);
}

TEST(RowsSizeEstimatorTest, RejectsLengthPastEndOfBuffer) {
  v1::TrainRequest received;
  EXPECT_EQ(EstimateTrainRequestSize("\x1a\x06\x1a\xff\xff\xff\xff\x07", received), std::nullopt);
  EXPECT_EQ(received.rows().floats().Capacity(), 0);
}

}  // namespace
}  // namespace som
