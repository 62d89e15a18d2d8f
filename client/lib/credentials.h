#pragma once

#include <chrono>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "client/lib/target.h"
#include "som/client/options.h"

namespace som::client {

bool UsesTls(const Options& options);

// Returns the contents of the PEM file at `path`, or an empty string if `path` is empty.
absl::StatusOr<std::string> ReadPemFile(const std::string& path);

// Provides the bearer token. Rereads `token_file` at most once per second. Thread-safe.
class TokenProvider {
 public:
  explicit TokenProvider(const Options& options)
      : path_(options.token_file), token_(options.token) {}

  // Returns an empty string if no token is configured.
  absl::StatusOr<std::string> GetToken();

 private:
  const std::string path_;
  std::mutex mutex_;
  std::string token_;
  std::chrono::steady_clock::time_point cache_expiry_;
};

}  // namespace som::client
