#include "core/io/rows_size_estimator.h"

#include "core/io/parsed_size_estimator.h"
#include "som/v1/rows.pb.h"

namespace som {
namespace {

void ReserveRowValues(google::protobuf::Message& message, int field_number, int field_bytes) {
  auto* rows = google::protobuf::DynamicCastToGenerated<v1::Rows>(&message);
  if (rows == nullptr) return;
  if (field_number == v1::Rows::kFloatsFieldNumber) {
    rows->mutable_floats()->Reserve(field_bytes / 4);
  }
  if (field_number == v1::Rows::kDoublesFieldNumber) {
    rows->mutable_doubles()->Reserve(field_bytes / 8);
  }
}

}  // namespace

std::optional<std::size_t> EstimateParsedSize(google::protobuf::io::ZeroCopyInputStream& input,
                                              std::size_t size_bytes,
                                              google::protobuf::Message& message) {
  const std::optional<std::size_t> overhead =
      EstimateParseOverhead(input, size_bytes, message, ReserveRowValues);
  return overhead.transform(
      [size_bytes](std::size_t overhead_bytes) { return size_bytes + overhead_bytes; });
}

}  // namespace som
