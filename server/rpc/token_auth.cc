#include "server/rpc/token_auth.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/util/status.h"

namespace som::server {
namespace {

constexpr std::size_t kMinTokenLength = 16;

// The running time does not depend on the length of the matching prefix.
bool ConstantTimeEquals(std::string_view candidate, std::string_view token) {
  return candidate.size() == token.size() &&
         CRYPTO_memcmp(candidate.data(), token.data(), token.size()) == 0;
}

}  // namespace

absl::StatusOr<TokenSet> TokenSet::Parse(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  TokenSet tokens;
  int line_number = 0;
  for (const absl::string_view line : absl::StrSplit(std::string(text), '\n')) {
    ++line_number;
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (fields.empty() || fields[0].starts_with('#')) continue;
    if (fields.size() != 2 || (fields[0] != "read" && fields[0] != "write")) {
      return InvalidArgumentErrorf(R"(line {}: expected "read TOKEN" or "write TOKEN")",
                                   line_number);
    }
    const std::string& token = fields[1];
    if (token.size() < kMinTokenLength || !std::ranges::all_of(token, absl::ascii_isgraph)) {
      return InvalidArgumentErrorf(
          "line {}: a token must have at least {} characters, all printable ASCII", line_number,
          kMinTokenLength);
    }
    if (std::ranges::contains(tokens.grants_, token, &Grant::token)) {
      return InvalidArgumentErrorf("line {}: duplicate token", line_number);
    }
    tokens.grants_.emplace_back(token, fields[0] == "read" ? Role::kRead : Role::kWrite);
  }
  return tokens;
}

absl::Status TokenSet::Authorize(std::string_view authorization, Role required_role) const {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()}, kScheme)) {
    return absl::UnauthenticatedError(
        "this server requires the header `authorization: Bearer TOKEN`");
  }
  const std::string_view candidate = authorization.substr(kScheme.size());
  const auto grant = std::ranges::find_if(grants_, [candidate](const Grant& entry) {
    return ConstantTimeEquals(candidate, entry.token);
  });
  if (grant == grants_.end()) return absl::UnauthenticatedError("unknown bearer token");
  if (grant->role < required_role) {
    return absl::PermissionDeniedError("this method requires a token with the role `write`");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> TokenFile::Reload() {
  const std::ifstream file(path_);
  if (std::error_code ignored; !file || std::filesystem::is_directory(path_, ignored)) {
    return InvalidArgumentErrorf("cannot read the token file {}", path_.string());
  }
  std::string text = (std::ostringstream() << file.rdbuf()).str();
  if (text == loaded_text_) return false;

  absl::StatusOr<TokenSet> tokens = TokenSet::Parse(text);
  if (!tokens.ok()) {
    return InvalidArgumentErrorf("{}, {}", path_.string(), GetMessage(tokens.status()));
  }
  tokens_ = std::make_shared<const TokenSet>(*std::move(tokens));
  loaded_text_ = std::move(text);
  return true;
}

}  // namespace som::server
