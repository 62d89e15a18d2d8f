#include "server/storage/manifest_codec.h"

#include <chrono>
#include <cstdint>
#include <optional>

#include "core/io/file_format.h"
#include "core/io/proto_conversion.h"
#include "core/util/status.h"
#include "google/protobuf/util/time_util.h"
#include "som/v1/stored.pb.h"

namespace som::server {
namespace {

using google::protobuf::util::TimeUtil;

constexpr FileKind kManifestFile = {.magic = "SOMDMNFT", .display_name = "manifest"};

void EncodeVersionMetadata(const VersionMetadata& metadata, v1::StoredVersion& stored) {
  const std::chrono::nanoseconds create_time = metadata.create_time.time_since_epoch();
  stored.set_number(metadata.number);
  stored.set_origin(ToProto(metadata.origin));
  *stored.mutable_create_time() = TimeUtil::NanosecondsToTimestamp(create_time.count());
  stored.set_root(metadata.root_version);
  stored.set_job(metadata.job_id);
}

absl::StatusOr<VersionMetadata> DecodeVersionMetadata(const v1::StoredVersion& stored) {
  const std::optional<Origin> origin = FromProto<Origin>(stored.origin());
  if (!origin) {
    return InvalidArgumentErrorf("invalid manifest: version {} has an unknown origin",
                                 stored.number());
  }
  const std::chrono::nanoseconds create_time(
      TimeUtil::TimestampToNanoseconds(stored.create_time()));
  return VersionMetadata{.number = stored.number(),
                         .origin = *origin,
                         .create_time = std::chrono::system_clock::time_point(create_time),
                         .root_version = stored.root(),
                         .job_id = stored.job()};
}

absl::Status ValidateManifest(const Manifest& manifest) {
  std::uint64_t previous_number = 0;
  for (const VersionMetadata& version : manifest.versions) {
    if (version.number <= previous_number) {
      return InvalidArgumentErrorf(
          "invalid manifest: version numbers must increase from 1, got {} after {}", version.number,
          previous_number);
    }
    previous_number = version.number;
  }
  if (manifest.next_version_number <= previous_number) {
    return InvalidArgumentErrorf("invalid manifest: next_number must be > {}, got {}",
                                 previous_number, manifest.next_version_number);
  }
  for (const std::uint64_t number : manifest.served_history) {
    if (manifest.FindVersion(number) == nullptr) {
      return InvalidArgumentErrorf("invalid manifest: served version {} is not in versions",
                                   number);
    }
  }
  for (const std::uint64_t number : manifest.staged_versions) {
    if (manifest.FindVersion(number) == nullptr) {
      return InvalidArgumentErrorf("invalid manifest: staged version {} is not in versions",
                                   number);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string EncodeManifest(const Manifest& manifest) {
  v1::StoredManifest stored;
  stored.set_next_number(manifest.next_version_number);
  for (const VersionMetadata& version : manifest.versions) {
    EncodeVersionMetadata(version, *stored.add_versions());
  }
  stored.mutable_served()->Add(manifest.served_history.begin(), manifest.served_history.end());
  stored.mutable_staged()->Add(manifest.staged_versions.begin(), manifest.staged_versions.end());
  return SerializeWithChecksum(kManifestFile, stored);
}

absl::StatusOr<Manifest> DecodeManifest(std::string_view file_contents) {
  SOM_ASSIGN_OR_RETURN(const auto stored,
                       ParseWithChecksum<v1::StoredManifest>(kManifestFile, file_contents));
  Manifest manifest = {.next_version_number = stored.next_number(),
                       .served_history = {stored.served().begin(), stored.served().end()},
                       .staged_versions = {stored.staged().begin(), stored.staged().end()}};
  for (const v1::StoredVersion& version : stored.versions()) {
    SOM_ASSIGN_OR_RETURN(manifest.versions.emplace_back(), DecodeVersionMetadata(version));
  }
  SOM_RETURN_IF_ERROR(ValidateManifest(manifest));
  return manifest;
}

}  // namespace som::server
