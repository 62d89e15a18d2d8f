#include "server/storage/manifest.h"

#include <algorithm>

namespace som::server {
namespace {

std::set<std::uint64_t> GetProtectedVersions(const Manifest& manifest) {
  std::set<std::uint64_t> numbers = {manifest.versions.back().number};
  if (const VersionMetadata* served = manifest.FindVersion(manifest.served_version())) {
    numbers.insert({served->number, served->root_version});
  }
  const auto last_trained =
      std::ranges::find_last(manifest.versions, Origin::kTrained, &VersionMetadata::origin);
  if (!last_trained.empty()) numbers.insert(last_trained.front().number);
  return numbers;
}

}  // namespace

const VersionMetadata* Manifest::FindVersion(std::uint64_t number) const {
  const auto it = std::ranges::find(versions, number, &VersionMetadata::number);
  return it == versions.end() ? nullptr : &*it;
}

std::uint64_t Manifest::GetPromotionCandidate() const {
  const auto last_non_learned = std::ranges::find_last_if(
      versions, [](const VersionMetadata& version) { return version.origin != Origin::kLearned; });
  if (!last_non_learned.empty() && staged_versions.contains(last_non_learned.front().number)) {
    return last_non_learned.front().number;
  }
  return versions.back().number;
}

void Manifest::SetServedVersion(std::uint64_t number) {
  staged_versions.erase(number);
  std::erase(served_history, number);
  served_history.push_back(number);
}

void Manifest::PruneVersions(std::size_t max_version_count,
                             const std::set<std::uint64_t>& exempt_versions) {
  const std::set<std::uint64_t> protected_versions = GetProtectedVersions(*this);
  std::size_t version_count = 0;
  std::vector<std::uint64_t> removable_versions;
  for (const VersionMetadata& version : versions) {
    if (exempt_versions.contains(version.number)) continue;
    ++version_count;
    if (!protected_versions.contains(version.number)) removable_versions.push_back(version.number);
  }

  // Incremental learning and recalibration can add unboundedly many versions. Such versions never
  // evict a staged version, and any other new version evicts them first.
  const auto is_incremental_update = [&](std::uint64_t number) {
    return FindVersion(number)->root_version != number && !staged_versions.contains(number);
  };
  if (is_incremental_update(versions.back().number)) {
    std::erase_if(removable_versions,
                  [&](std::uint64_t number) { return staged_versions.contains(number); });
  } else {
    std::ranges::stable_partition(removable_versions, is_incremental_update);
  }

  // Evict the rollback target last, regardless of its age.
  const std::uint64_t rollback_target =
      served_history.size() < 2 ? 0 : served_history[served_history.size() - 2];
  if (std::erase(removable_versions, rollback_target) > 0) {
    removable_versions.push_back(rollback_target);
  }

  for (const std::uint64_t number : removable_versions) {
    if (version_count-- <= max_version_count) break;
    std::erase_if(versions,
                  [&](const VersionMetadata& version) { return version.number == number; });
    std::erase(served_history, number);
    staged_versions.erase(number);
  }
}

}  // namespace som::server
