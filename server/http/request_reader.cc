// The only file that depends on Boost.Beast. It uses only the HTTP parser.

#include "server/http/request_reader.h"

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/util/status.h"
#include "server/handlers/handler_context.h"

namespace som::server {

namespace beast = boost::beast;

struct RequestReader::State {
  std::optional<beast::http::request_parser<beast::http::string_body>> parser;
  std::array<char, 64 << 10> buffer;
  std::string_view unparsed;  // Points into `buffer`.
};

RequestReader::RequestReader(Socket& socket)
    : socket_(socket), state_(std::make_unique_for_overwrite<State>()) {}

RequestReader::~RequestReader() = default;

absl::Status RequestReader::ParseNextBytes() {
  auto& [parser, buffer, unparsed] = *state_;
  while (true) {
    if (!unparsed.empty()) {
      beast::error_code error;
      const std::size_t parsed_bytes =
          parser->put(boost::asio::const_buffer(unparsed.data(), unparsed.size()), error);
      unparsed.remove_prefix(parsed_bytes);
      if (error && error != beast::http::error::need_more) {
        return InvalidArgumentErrorf("the request is not valid HTTP/1: {}", error.message());
      }
      if (parsed_bytes > 0) return absl::OkStatus();
    }
    if (unparsed.size() == buffer.size()) {
      return InvalidArgumentErrorf("a line of the request exceeds {} bytes", buffer.size());
    }
    std::char_traits<char>::move(buffer.data(), unparsed.data(), unparsed.size());
    unparsed = {buffer.data(), unparsed.size()};
    SOM_ASSIGN_OR_RETURN(const std::size_t received_bytes,
                         socket_.Receive(std::span(buffer).subspan(unparsed.size())));
    unparsed = {buffer.data(), unparsed.size() + received_bytes};
  }
}

absl::Status RequestReader::ReadHeaders() {
  auto& parser = state_->parser.emplace();
  parser.header_limit(kMaxUnreservedBytes);
  parser.body_limit(std::numeric_limits<std::uint64_t>::max());
  socket_.ResetTimeout();
  while (!parser.is_header_done()) SOM_RETURN_IF_ERROR(ParseNextBytes());

  // Prevents request smuggling: a proxy could disagree on where the body ends.
  const std::size_t encoding_count = parser.get().count(beast::http::field::transfer_encoding);
  if (encoding_count > 1 ||
      (encoding_count == 1 && !beast::iequals(header("Transfer-Encoding"), "chunked"))) {
    return InvalidArgumentErrorf(
        "Transfer-Encoding must be a single header with the value chunked");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> RequestReader::ReadBody(
    absl::FunctionRef<absl::Status(std::size_t)> check_size) {
  auto& parser = *state_->parser;
  std::string& body = parser.get().body();
  // Reserved pages are not resident until written.
  body.reserve(body_size().value_or(0) + kBodyPaddingBytes);
  socket_.ResetTimeout();
  if (is_http_1_1() && beast::iequals(header("Expect"), "100-continue")) {
    SOM_RETURN_IF_ERROR(socket_.Send("HTTP/1.1 100 Continue\r\n\r\n"));
  }
  while (!parser.is_done()) {
    SOM_RETURN_IF_ERROR(ParseNextBytes());
    SOM_RETURN_IF_ERROR(check_size(body.size()));
  }
  return std::move(body);
}

std::string_view RequestReader::http_method() const {
  return state_->parser->get().method_string();
}

std::string_view RequestReader::target() const { return state_->parser->get().target(); }

std::string_view RequestReader::header(std::string_view name) const {
  return state_->parser->get()[name];
}

std::optional<std::size_t> RequestReader::body_size() const {
  if (state_->parser->chunked()) return std::nullopt;
  return state_->parser->content_length().value_or(0);
}

bool RequestReader::is_http_1_1() const { return state_->parser->get().version() == 11; }

bool RequestReader::keep_alive() const {
  return state_->parser->is_done() && state_->parser->keep_alive();
}

}  // namespace som::server
