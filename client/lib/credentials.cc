#include "client/lib/credentials.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <fstream>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "core/util/status.h"

namespace som::client {
namespace {

// Errors have the standard codes, such as PERMISSION_DENIED, which MakeErrnoError maps to INTERNAL.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  constexpr std::streamsize kMaxBytes = 1 << 20;
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot open " + path);
  std::string text(kMaxBytes, '\0');
  file.read(text.data(), kMaxBytes);
  if (file.bad()) return absl::ErrnoToStatus(errno, "cannot read " + path);
  if (!file.eof()) {
    return InvalidArgumentErrorf(
        "{} is too large to be a token, key or certificate (limit: {} bytes)", path, kMaxBytes);
  }
  return text.substr(0, static_cast<std::size_t>(file.gcount()));
}

}  // namespace

bool UsesTls(const Options& options) {
  return options.tls || !options.tls_ca_file.empty() || !options.tls_cert_file.empty() ||
         !options.tls_key_file.empty() || !options.tls_server_name.empty();
}

absl::StatusOr<std::string> ReadPemFile(const std::string& path) {
  if (path.empty()) return std::string();
  SOM_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(path));
  if (!text.contains("-----BEGIN ")) {
    return InvalidArgumentErrorf("{} is not a PEM certificate or key", path);
  }
  return text;
}

absl::StatusOr<std::string> TokenProvider::GetToken() {
  const std::scoped_lock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (!path_.empty() && now >= cache_expiry_) {
    SOM_ASSIGN_OR_RETURN(token_, ReadSmallFile(path_));
    absl::StripAsciiWhitespace(&token_);
    if (token_.empty()) return InvalidArgumentErrorf("token file {} is empty", path_);
    cache_expiry_ = now + std::chrono::seconds(1);
  }
  // gRPC aborts the process on any other byte in a header.
  if (!std::ranges::all_of(token_, absl::ascii_isgraph)) {
    return InvalidArgumentErrorf("{} must be printable ASCII without whitespace",
                                 path_.empty() ? "the token" : "the token in " + path_);
  }
  return token_;
}

}  // namespace som::client
