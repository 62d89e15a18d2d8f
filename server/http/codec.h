#pragma once

#include <google/protobuf/message.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/handlers/handler_context.h"
#include "server/http/request_reader.h"
#include "server/http/response_writer.h"
#include "server/rpc/method.h"

namespace som::server {

// An admitted HTTP request and the writer for its response.
struct HttpExchange {
  const Method& method;
  const HandlerContext context;  // `context.memory` covers the raw and the decoded request.
  const RequestReader& request;
  std::string_view model;    // From the URL path; empty if absent.
  std::string_view version;  // From the URL path; empty if absent.
  ResponseWriter& response_writer;
};

// Converts between HTTP bodies and the protobuf messages of one method.
class Codec {
 public:
  explicit Codec(const HttpExchange& exchange) : exchange_(exchange) {}
  virtual ~Codec() = default;

  // The default parses a POST `body` as the JSON form of `request`. For GET, it takes the model and
  // version from the URL path.
  virtual absl::Status Decode(std::string body, google::protobuf::Message& request);
  // The default writes one line of JSON per message, or the raw bytes of a FileChunk.
  virtual absl::Status Encode(const google::protobuf::Message& response);

 protected:
  const HttpExchange& exchange() const { return exchange_; }
  // Reserves memory to parse `json`, plus `retained_bytes` for the parsed values.
  absl::Status ReserveParseMemory(std::string_view json, std::size_t retained_bytes) const;

 private:
  absl::Status SetModelFromPath(google::protobuf::Message& request) const;

  const HttpExchange& exchange_;
};

std::unique_ptr<Codec> MakeMessageCodec(const HttpExchange& exchange);
// These two decode plain JSON rows and encode one JSON object per row.
std::unique_ptr<Codec> MakeScoreCodec(const HttpExchange& exchange);
std::unique_ptr<Codec> MakeBmuCodec(const HttpExchange& exchange);
// Open Inference Protocol JSON, including the binary tensor extension.
std::unique_ptr<Codec> MakeInferenceCodec(const HttpExchange& exchange);
// Open Inference Protocol readiness, which is reported in the HTTP status code.
std::unique_ptr<Codec> MakeReadinessCodec(const HttpExchange& exchange);

}  // namespace som::server
