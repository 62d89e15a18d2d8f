#include "server/http/response_writer.h"

#include <chrono>
#include <format>
#include <iterator>
#include <utility>

#include "server/dashboard/embedded_assets.h"
#include "server/http/json_writer.h"
#include "server/util/sanitize_text.h"

namespace som::server {
namespace {

constexpr std::size_t kResponseChunkBytes = std::size_t{64} << 10U;

std::string_view GetReasonPhrase(HttpStatus status) {
  switch (status) {
    using enum HttpStatus;
    case kOk:
      return "OK";
    case kBadRequest:
      return "Bad Request";
    case kUnauthorized:
      return "Unauthorized";
    case kForbidden:
      return "Forbidden";
    case kNotFound:
      return "Not Found";
    case kMethodNotAllowed:
      return "Method Not Allowed";
    case kRequestTimeout:
      return "Request Timeout";
    case kContentTooLarge:
      return "Content Too Large";
    case kUnsupportedMediaType:
      return "Unsupported Media Type";
    case kTooManyRequests:
      return "Too Many Requests";
    case kInternalServerError:
      return "Internal Server Error";
    case kServiceUnavailable:
      return "Service Unavailable";
  }
  std::unreachable();
}

HttpStatus ToHttpStatus(absl::StatusCode code) {
  switch (code) {
    using enum absl::StatusCode;
    case kInvalidArgument:
    case kFailedPrecondition:
      return HttpStatus::kBadRequest;
    case kUnauthenticated:
      return HttpStatus::kUnauthorized;
    case kPermissionDenied:
      return HttpStatus::kForbidden;
    case kNotFound:
      return HttpStatus::kNotFound;
    case kDeadlineExceeded:
      return HttpStatus::kRequestTimeout;
    case kResourceExhausted:
      return HttpStatus::kTooManyRequests;
    case kCancelled:  // A connected client only sees this during shutdown.
    case kUnavailable:
      return HttpStatus::kServiceUnavailable;
    default:
      return HttpStatus::kInternalServerError;
  }
}

}  // namespace

void ResponseWriter::AddHeader(std::string_view name, std::string_view value) {
  headers_.append(name).append(": ").append(value).append("\r\n");
}

void ResponseWriter::AppendBody(std::string_view bytes) {
  while (buffer_.size() + bytes.size() > kResponseChunkBytes) {
    const std::size_t available_bytes = kResponseChunkBytes - buffer_.size();
    buffer_ += bytes.substr(0, available_bytes);
    bytes.remove_prefix(available_bytes);
    if (!Flush().ok()) return;
  }
  buffer_ += bytes;
}

absl::Status ResponseWriter::Flush() { return SendBuffer(/*is_last=*/false); }

absl::Status ResponseWriter::Finish() { return SendBuffer(/*is_last=*/true); }

void ResponseWriter::WriteError(const absl::Status& error) {
  if (!headers_sent_) {
    if (status_ == HttpStatus::kOk) status_ = ToHttpStatus(error.code());
    if (status_ == HttpStatus::kUnauthorized) AddHeader("WWW-Authenticate", "Bearer");
    content_type_ = kJson;
    buffer_.clear();
  } else if (content_type_ != kJsonLines) {
    // Suppresses the terminating chunk, so that the client detects the truncated response.
    send_status_.Update(error);
  }
  JsonWriter json(this);
  json.BeginContainer('{');
  json.WriteMember("error", SanitizeText({error.message().data(), error.message().size()}));
  json.WriteMember("code", absl::StatusCodeToString(error.code()));
  json.EndContainer('}');
  json.EndLine();
}

std::string ResponseWriter::FormatHeaders(std::string_view framing_header) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return std::format(
      "HTTP/1.1 {} {}\r\n"
      "Date: {:%a, %d %b %Y %T} GMT\r\n"
      "Connection: {}\r\n"
      "Content-Type: {}\r\n"
      "Cache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\n"
      "Cross-Origin-Resource-Policy: same-origin\r\n"
      "Content-Security-Policy: {}\r\n"
      "{}{}\r\n",
      std::to_underlying(status_), GetReasonPhrase(status_), now,
      should_close_ ? "close" : "keep-alive", content_type_,
      content_type_.starts_with("text/") ? kDashboardContentSecurityPolicy
                                         : "default-src 'none'; frame-ancestors 'none'",
      headers_, framing_header);
}

absl::Status ResponseWriter::SendBuffer(bool is_last) {
  const bool has_content_length = is_last && !headers_sent_;
  // HTTP/1.0 has no chunked encoding; closing the connection delimits the body.
  const bool is_chunked = !has_content_length && request_.is_http_1_1();
  std::string bytes;
  if (!std::exchange(headers_sent_, true)) {
    should_close_ = should_close_ || !request_.keep_alive() || (!has_content_length && !is_chunked);
    bytes = has_content_length
                ? FormatHeaders(std::format("Content-Length: {}\r\n", buffer_.size()))
                : FormatHeaders(is_chunked ? "Transfer-Encoding: chunked\r\n" : "");
  }
  if (request_.http_method() != "HEAD") {
    const bool needs_chunk_framing = is_chunked && !buffer_.empty();
    bytes.reserve(bytes.size() + buffer_.size() + 16);
    if (needs_chunk_framing) std::format_to(std::back_inserter(bytes), "{:x}\r\n", buffer_.size());
    bytes += buffer_;
    if (needs_chunk_framing) bytes += "\r\n";
    if (is_chunked && is_last) bytes += "0\r\n\r\n";
  }
  buffer_.clear();
  if (send_status_.ok()) send_status_ = socket_.Send(bytes);
  return send_status_;
}

}  // namespace som::server
