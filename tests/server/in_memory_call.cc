#include "tests/server/in_memory_call.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <format>
#include <random>
#include <utility>

#include "core/io/rows_size_estimator.h"
#include "core/util/status.h"
#include "server/handlers/method_table.h"

namespace som::server {

using google::protobuf::Message;

std::string SerializeUnmodified(Message& message) { return message.SerializeAsString(); }

std::string MakeRowsText(int row_count) {
  std::mt19937 random(row_count);
  std::normal_distribution<double> normal;
  std::string text = "rows { features: ['a', 'b', 'c']";
  for (int row = 0; row < row_count; ++row) {
    for (int i = 0; i < 3; ++i) text += std::format(" doubles: {:.3f}", normal(random));
    text += std::format(" weights: {} labels: 'kind {}'", 1 + row % 2, row % 3);
  }
  return text + " }";
}

std::string MakeMixedRowsText(int row_count) {
  std::mt19937 random(row_count);
  std::normal_distribution<double> normal;
  std::string numbers;
  std::string indices;
  for (int row = 0; row < row_count; ++row) {
    const double a = normal(random);
    const double b = row % 10 == 0 ? 9999 : normal(random);
    numbers += std::format(" doubles: [{:.3f}, {:.3f}, nan] labels: 'kind {}'", a, b, row % 2);
    indices += std::format(" indices: {}", row % 3);
  }
  return std::format(
      "rows {{ features: ['a', 'b', 'c']{} text_columns {{ column: 2 values: ['GET', '<é>', '7']{} "
      "}} }}",
      numbers, indices);
}

InMemoryCall::InMemoryCall(ServerResources& resources, std::string_view method_name,
                           RequestScript script, Serializer serialize)
    : ServerCall(*std::ranges::find(GetMethodTable(), method_name, &Method::name), resources),
      script_(std::move(script)),
      serialize_(std::move(serialize)) {}

absl::Status InMemoryCall::Run() {
  return RunIfAdmitted(/*authorization=*/"",
                       [this] { return method().handler(server_resources().backend, *this); });
}

absl::StatusOr<bool> InMemoryCall::Read(Message& message) {
  if (next_index_ == script_.size()) return false;
  const std::unique_ptr<Message> original(message.New());
  EXPECT_TRUE(
      google::protobuf::TextFormat::ParseFromString(script_[next_index_++], original.get()));
  const std::string bytes = serialize_(*original);
  google::protobuf::io::ArrayInputStream input(bytes.data(), static_cast<int>(bytes.size()), 64);
  if (!EstimateParsedSize(input, bytes.size(), message) || !message.MergeFromString(bytes)) {
    return InvalidArgumentErrorf("cannot parse the request message");
  }
  request_log_ += message.ShortDebugString() + "\n";
  return true;
}

absl::Status InMemoryCall::Write(const Message& message) {
  Message& received = *responses_.emplace_back(message.New());
  EXPECT_TRUE(received.ParseFromString(message.SerializeAsString()))
      << "a string field is not UTF-8";
  return absl::OkStatus();
}

}  // namespace som::server
