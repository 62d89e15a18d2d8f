#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "server/storage/version_metadata.h"

namespace som::server {

// Lists a model's retained versions and identifies the served one. `versions` is empty if the model
// was deleted or never existed.
struct Manifest {
  std::uint64_t next_version_number = 1;
  std::vector<VersionMetadata> versions;  // Oldest first.
  // Rollback stack, with the served version last. Every entry is in `versions`.
  std::vector<std::uint64_t> served_history;
  std::set<std::uint64_t> staged_versions;  // Retained versions that have never been served.

  bool operator==(const Manifest&) const = default;

  // Returns 0 if no version is served.
  std::uint64_t served_version() const {
    return served_history.empty() ? 0 : served_history.back();
  }
  // Returns null if `number` is not in `versions`.
  const VersionMetadata* FindVersion(std::uint64_t number) const;

  // Returns the default version to promote: a staged version followed only by learned versions, or
  // else the latest version. `versions` must not be empty.
  std::uint64_t GetPromotionCandidate() const;

  void SetServedVersion(std::uint64_t number);
  // Removes old versions until `max_version_count` remain, not counting `exempt_versions`. Always
  // retains the latest version, the served version and its root, and the latest trained version. If
  // the latest version is derived from another and is served, also retains all staged versions.
  void PruneVersions(std::size_t max_version_count, const std::set<std::uint64_t>& exempt_versions);
};

}  // namespace som::server
