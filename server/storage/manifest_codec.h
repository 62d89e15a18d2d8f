#pragma once

// Serialization of manifests. proto/som/v1/stored.proto defines the format.

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/storage/manifest.h"

namespace som::server {

std::string EncodeManifest(const Manifest& manifest);
absl::StatusOr<Manifest> DecodeManifest(std::string_view file_contents);

}  // namespace som::server
