#pragma once

#include <optional>
#include <string_view>

namespace som::server {

// Allows only same-origin scripts and connections, forbids framing, and uses Trusted Types so that
// only server-rendered SVG can be parsed as markup.
inline constexpr std::string_view kDashboardContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types picture";

struct EmbeddedAsset {
  std::string_view content_type;
  std::string_view content;
};

// Returns the asset for the URL `path`, such as "/". Assets contain no model data, so they require
// no authentication.
std::optional<EmbeddedAsset> FindEmbeddedAsset(std::string_view path);

}  // namespace som::server
