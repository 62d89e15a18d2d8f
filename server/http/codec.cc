#include "server/http/codec.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/util/status.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/kserve_handlers.h"
#include "server/http/json_reader.h"
#include "server/http/json_writer.h"
#include "som/v1/model.pb.h"

namespace som::server {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

absl::Status Codec::Decode(std::string body, Message& request) {
  if (exchange_.request.http_method() != "POST") return SetModelFromPath(request);
  if (body.empty()) return absl::OkStatus();
  SOM_RETURN_IF_ERROR(ReserveParseMemory(body, body.size()));
  return ReadJsonObject(std::move(body), [&](std::string_view key, JsonValue value) {
    return ReadField(key, value, request);
  });
}

absl::Status Codec::Encode(const Message& response) {
  ResponseWriter& writer = exchange_.response_writer;
  if (const auto* chunk = google::protobuf::DynamicCastToGenerated<v1::FileChunk>(&response)) {
    writer.set_content_type(ResponseWriter::kOctetStream);
    for (const std::string& warning : chunk->warnings()) writer.AddHeader("Somd-Warning", warning);
    writer.AppendBody(chunk->data());
  } else {
    if (exchange_.method.is_streaming) writer.set_content_type(ResponseWriter::kJsonLines);
    JsonWriter json(&writer);
    json.WriteValue(response);
    json.EndLine();
  }
  return absl::OkStatus();
}

absl::Status Codec::ReserveParseMemory(std::string_view json, std::size_t retained_bytes) const {
  if (json.size() <= kMaxUnreservedBytes) return absl::OkStatus();
  const HandlerContext& context = exchange_.context;
  // Each column may need a name and scratch space.
  const std::size_t column_bytes =
      128 * std::min(json.size() / 4, context.backend.limits.max_features);
  return GrowReservation(context, EstimateJsonParserBytes(json) + column_bytes + retained_bytes,
                         "the request");
}

// The model name is field 1 of every such request. In the Open Inference Protocol, `version` is a
// string.
absl::Status Codec::SetModelFromPath(Message& request) const {
  if (exchange_.model.empty()) return absl::OkStatus();
  const auto& descriptor = *request.GetDescriptor();
  const auto& reflection = *request.GetReflection();
  reflection.SetString(&request, descriptor.FindFieldByNumber(1), std::string(exchange_.model));
  const FieldDescriptor* version_field = descriptor.FindFieldByName("version");
  if (version_field == nullptr) return absl::OkStatus();
  if (version_field->type() == FieldDescriptor::TYPE_STRING) {
    reflection.SetString(&request, version_field, std::string(exchange_.version));
  } else {
    SOM_ASSIGN_OR_RETURN(const std::uint64_t version_number, ParseVersion(exchange_.version));
    reflection.SetUInt64(&request, version_field, version_number);
  }
  return absl::OkStatus();
}

std::unique_ptr<Codec> MakeMessageCodec(const HttpExchange& exchange) {
  return std::make_unique<Codec>(exchange);
}

}  // namespace som::server
