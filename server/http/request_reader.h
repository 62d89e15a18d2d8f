#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/http/socket.h"

namespace som::server {

// Reads HTTP/1 requests from one connection. The body is read on demand, so that a request can be
// rejected from its headers alone.
class RequestReader {
 public:
  // Extra capacity reserved in a body, so that the JSON parser can pad it without a copy.
  static constexpr std::size_t kBodyPaddingBytes = 64;

  explicit RequestReader(Socket& socket);
  ~RequestReader();

  // Reads the next request line and headers. Returns INVALID_ARGUMENT for malformed HTTP.
  absl::Status ReadHeaders();
  // Calls `check_size` with the current body size after each read of up to 64 KiB, and stops if it
  // returns an error.
  absl::StatusOr<std::string> ReadBody(absl::FunctionRef<absl::Status(std::size_t)> check_size);

  std::string_view http_method() const;
  std::string_view target() const;
  // Returns an empty string if the header is absent.
  std::string_view header(std::string_view name) const;
  // Returns nullopt for chunked transfer encoding.
  std::optional<std::size_t> body_size() const;
  bool is_http_1_1() const;
  // Whether the request is fully read and allows the connection to be reused.
  bool keep_alive() const;

 private:
  struct State;

  // Parses at least one more byte.
  absl::Status ParseNextBytes();

  Socket& socket_;
  std::unique_ptr<State> state_;
};

}  // namespace som::server
