#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/method.h"

namespace som::server {

// Bearer tokens with their roles.
class TokenSet {
 public:
  // Each line of `text` is `read TOKEN`, `write TOKEN`, a `#` comment or empty. Error messages
  // never include line contents, which may be secret.
  static absl::StatusOr<TokenSet> Parse(std::string_view text);

  // Checks that the `authorization` header has a token with at least `required_role`.
  absl::Status Authorize(std::string_view authorization, Role required_role) const;

 private:
  struct Grant {
    std::string token;
    Role role;
  };

  std::vector<Grant> grants_;
};

// A reloadable token file. Thread-safe, except that only one thread may call Reload.
class TokenFile {
 public:
  // The token set is empty until the first Reload.
  explicit TokenFile(std::filesystem::path path) : path_(std::move(path)) {}

  // Returns true if the file contents changed. On error, the previous tokens remain active.
  absl::StatusOr<bool> Reload();

  std::shared_ptr<const TokenSet> tokens() const { return tokens_.load(); }

 private:
  std::filesystem::path path_;
  std::string loaded_text_;
  std::atomic<std::shared_ptr<const TokenSet>> tokens_ = std::make_shared<const TokenSet>();
};

}  // namespace som::server
