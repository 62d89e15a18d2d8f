#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/http/request_reader.h"
#include "server/http/socket.h"

namespace som::server {

enum class HttpStatus {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kRequestTimeout = 408,
  kContentTooLarge = 413,
  kUnsupportedMediaType = 415,
  kTooManyRequests = 429,
  kInternalServerError = 500,
  kServiceUnavailable = 503,
};

// Writes one HTTP response. A short body is sent in one write with Content-Length. A long body is
// streamed in chunks, so it is never fully buffered. Set the status and headers before the body.
class ResponseWriter {
 public:
  // `socket` and `request` must outlive this object. `request` may be only partially parsed.
  ResponseWriter(Socket& socket, const RequestReader& request)
      : socket_(socket), request_(request) {}

  void set_status(HttpStatus status) { status_ = status; }
  // Defaults to kJson. `type` must outlive this object.
  void set_content_type(std::string_view type) { content_type_ = type; }
  // `value` must be a single line of printable characters.
  void AddHeader(std::string_view name, std::string_view value);
  void DisableKeepAlive() { should_close_ = true; }

  // After a send error, discards further data, and Flush() returns the error.
  void AppendBody(std::string_view bytes);
  absl::Status Flush();
  // Writes `error` as JSON, replacing the body or as the last line of a stream. The HTTP status is
  // derived from `error` unless set_status() was called.
  void WriteError(const absl::Status& error);
  absl::Status Finish();

  bool headers_sent() const { return headers_sent_; }
  // Whether the connection can be reused after Finish().
  bool keep_alive() const { return !should_close_; }

  static constexpr std::string_view kJson = "application/json";
  static constexpr std::string_view kJsonLines = "application/x-ndjson";
  static constexpr std::string_view kOctetStream = "application/octet-stream";

 private:
  std::string FormatHeaders(std::string_view framing_header);
  absl::Status SendBuffer(bool is_last);

  Socket& socket_;
  const RequestReader& request_;
  HttpStatus status_ = HttpStatus::kOk;
  std::string_view content_type_ = kJson;
  std::string headers_;
  std::string buffer_;
  bool headers_sent_ = false;
  bool should_close_ = false;
  absl::Status send_status_;
};

}  // namespace som::server
