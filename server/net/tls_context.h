#pragma once

#include <openssl/types.h>

#include <chrono>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "server/net/endpoint.h"

namespace som::server {

using TlsContext = std::shared_ptr<SSL_CTX>;

// Loads the TLS files of `endpoint`. An error names the flag of the invalid file.
absl::StatusOr<TlsContext> LoadTlsContext(const Endpoint& endpoint);

// Caches a TLS context and reloads it so that certificates can be rotated. Thread-safe.
class TlsContextCache {
 public:
  // `endpoint` must outlive this object.
  explicit TlsContextCache(const Endpoint& endpoint) : endpoint_(endpoint) {}

  // Reloads the files at most once per second. If a reload fails, returns the last valid context,
  // or null if there is none.
  TlsContext GetContext();

 private:
  const Endpoint& endpoint_;
  std::mutex mutex_;
  TlsContext context_;
  std::chrono::steady_clock::time_point expiry_;
};

}  // namespace som::server
