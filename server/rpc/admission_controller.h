#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/rpc/method.h"
#include "server/rpc/request_limits.h"
#include "server/rpc/token_auth.h"

namespace som::server {

// Authorizes a call and enforces concurrency limits, before any message is read. Thread-safe.
class AdmissionController {
 public:
  struct PermitReleaser {
    void operator()(std::atomic<std::size_t>* active_count) const { --*active_count; }
  };
  // Counts a call as active until destroyed.
  using Permit = std::unique_ptr<std::atomic<std::size_t>, PermitReleaser>;

  // `limits` and `token_file` must outlive this object. If `token_file` is null, every caller has
  // every role.
  AdmissionController(const RequestLimits& limits, const TokenFile* token_file, bool read_only)
      : limits_(limits), token_file_(token_file), read_only_(read_only) {}

  absl::StatusOr<Permit> Admit(const Method& method, std::string_view authorization);
  // The authorization step of Admit. Streams repeat it for each message, so that revoking a token
  // terminates them.
  absl::Status Authorize(const Method& method, std::string_view authorization) const;

  // True if no call is active.
  bool is_idle() const;

 private:
  // Unauthenticated, inference and other RPCs have separate concurrency limits, each counted
  // separately for unary and streaming calls.
  struct ActiveCallCounts {
    std::size_t total() const { return unary + streaming; }

    std::atomic<std::size_t> unary;
    std::atomic<std::size_t> streaming;
  };

  ActiveCallCounts& GetCallCounts(const Method& method);

  const RequestLimits& limits_;
  const TokenFile* token_file_;
  bool read_only_;
  ActiveCallCounts unauthenticated_calls_;
  ActiveCallCounts inference_calls_;
  ActiveCallCounts other_calls_;
};

}  // namespace som::server
