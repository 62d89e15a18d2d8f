#include "server/storage/model_store.h"

#include <algorithm>
#include <charconv>
#include <format>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/util/status.h"
#include "server/storage/manifest_codec.h"

namespace som::server {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxModelNameBytes = 128;
constexpr std::size_t kReserveFileBytes = 64 << 10;

std::string GetVersionFileName(std::uint64_t number) { return std::format("{}.som", number); }

std::optional<std::uint64_t> ParseVersionFileName(const std::string& file_name) {
  std::uint64_t number = 0;
  std::from_chars(file_name.data(), file_name.data() + file_name.size(), number);
  return file_name == GetVersionFileName(number) ? std::optional(number) : std::nullopt;
}

bool PathExists(const fs::path& path) {
  std::error_code ignored_error;
  return fs::exists(path, ignored_error);
}

absl::StatusOr<FileDescriptor> LockForWriting(const fs::path& data_directory) {
  SOM_RETURN_IF_ERROR(CreateDirectories(ModelsDirectory(data_directory).path()));
  absl::StatusOr<FileDescriptor> lock_file = LockFile(data_directory / "lock");
  if (absl::IsAlreadyExists(lock_file.status())) {
    return FailedPreconditionErrorf(
        "another somd is writing to {}; stop it, choose another --data-dir, or add --read-only",
        data_directory.string());
  }
  return lock_file;
}

}  // namespace

absl::Status ValidateModelName(std::string_view name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (!name.empty() && name.size() <= kMaxModelNameBytes && absl::ascii_isalnum(name.front()) &&
      std::ranges::all_of(name, is_allowed)) {
    return absl::OkStatus();
  }
  return InvalidArgumentErrorf(
      "model name {:?}: expected 1 to {} letters, digits, '.', '_' and '-', starting with a letter "
      "or digit",
      name.substr(0, kMaxModelNameBytes + 1), kMaxModelNameBytes);
}

fs::path ModelsDirectory::GetVersionPath(std::string_view name, std::uint64_t number) const {
  return GetModelPath(name) / GetVersionFileName(number);
}

fs::path ModelsDirectory::GetManifestPath(std::string_view name) const {
  return GetModelPath(name) / "manifest";
}

absl::StatusOr<std::vector<std::string>> ModelsDirectory::ListModelNames() const {
  SOM_ASSIGN_OR_RETURN(std::vector<std::string> names, ListDirectory(path_));
  std::erase_if(names, [](const std::string& name) { return !ValidateModelName(name).ok(); });
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<Manifest> ModelsDirectory::ReadManifest(std::string_view name) const {
  const fs::path path = GetManifestPath(name);
  absl::StatusOr<std::string> contents = ReadFile(path);
  if (absl::IsNotFound(contents.status())) {
    // The manifest is written before any version file, so version files without a manifest indicate
    // corruption rather than a crash.
    SOM_ASSIGN_OR_RETURN(const std::vector<std::string> file_names,
                         ListDirectory(GetModelPath(name)));
    const auto is_version_file = [](const std::string& entry) {
      return ParseVersionFileName(entry).has_value();
    };
    if (std::ranges::none_of(file_names, is_version_file)) return Manifest();
    contents = ReadFile(path);  // A concurrent writer may have just created both.
  }
  SOM_RETURN_IF_ERROR(contents.status());
  absl::StatusOr<Manifest> manifest = DecodeManifest(*contents);
  if (!manifest.ok()) return AnnotateStatus(path.native(), manifest.status());
  return manifest;
}

absl::StatusOr<std::unique_ptr<ModelStore>> ModelStore::Open(const fs::path& data_directory,
                                                             bool read_only) {
  if (data_directory.empty()) return InvalidArgumentErrorf("--data-dir is empty");
  if (read_only && !PathExists(data_directory)) {
    return FailedPreconditionErrorf(
        "--data-dir {} does not exist, and --read-only will not create it",
        data_directory.string());
  }
  FileDescriptor lock_file;
  if (!read_only) {
    SOM_ASSIGN_OR_RETURN(lock_file, LockForWriting(data_directory));
  }
  std::unique_ptr<ModelStore> store(
      new ModelStore(data_directory, read_only, std::move(lock_file)));
  if (!read_only) store->EnsureReserveFile();
  return store;
}

ModelStore::ModelStore(const fs::path& data_directory, bool read_only, FileDescriptor lock_file)
    : models_directory_(data_directory),
      reserve_file_path_(data_directory / "spare"),
      read_only_(read_only),
      lock_file_(std::move(lock_file)) {}

absl::Status ModelStore::LoadManifest(std::string_view name) {
  SOM_ASSIGN_OR_RETURN(manifests_[std::string(name)], models_directory_.ReadManifest(name));
  // The previous writer may have been killed before it synced the manifest.
  if (!read_only_ && SyncDirectory(models_directory_.GetModelPath(name)).ok()) {
    RemoveObsoleteFiles(name);
  }
  return absl::OkStatus();
}

const Manifest& ModelStore::GetManifest(std::string_view name) const {
  static const Manifest empty_manifest;
  const auto it = manifests_.find(name);
  return it == manifests_.end() ? empty_manifest : it->second;
}

absl::Status ModelStore::Commit(std::string_view name, const Manifest& manifest,
                                std::string_view model_file_contents) {
  if (GetManifest(name).next_version_number == 1) SOM_RETURN_IF_ERROR(CreateModelDirectory(name));
  SOM_RETURN_IF_ERROR(model_file_contents.empty()
                          ? ReplaceManifest(name, manifest)
                          : WriteVersion(name, manifest, model_file_contents));
  if (const absl::Status sync_status = SyncDirectory(models_directory_.GetModelPath(name));
      !sync_status.ok()) {
    RevertCommit(name, manifest);
    return sync_status;
  }
  manifests_[std::string(name)] = manifest;
  RemoveObsoleteFiles(name);
  EnsureReserveFile();
  return absl::OkStatus();
}

absl::Status ModelStore::CreateModelDirectory(std::string_view name) const {
  SOM_ASSIGN_OR_RETURN(const Manifest existing, models_directory_.ReadManifest(name));
  if (existing.next_version_number != 1) {
    return FailedPreconditionErrorf(
        "{} contains a model that somd has not loaded: it was copied there after startup, or its "
        "name differs only in letter case; restart somd or choose another name",
        models_directory_.GetModelPath(name).string());
  }
  SOM_RETURN_IF_ERROR(CreateDirectories(models_directory_.GetModelPath(name)));
  return ReplaceFileDurably(models_directory_.GetManifestPath(name), EncodeManifest(existing));
}

absl::Status ModelStore::ReplaceManifest(std::string_view name, const Manifest& manifest) const {
  const auto write_manifest = [&] {
    return ReplaceFile(models_directory_.GetManifestPath(name), EncodeManifest(manifest));
  };
  const absl::Status status = write_manifest();
  return absl::IsResourceExhausted(status) && TryRemoveFile(reserve_file_path_) ? write_manifest()
                                                                                : status;
}

// Syncs the version file before writing the manifest that references it.
absl::Status ModelStore::WriteVersion(std::string_view name, const Manifest& manifest,
                                      std::string_view model_file_contents) const {
  const fs::path path = models_directory_.GetVersionPath(name, manifest.versions.back().number);
  absl::Status status = ReplaceFileDurably(path, model_file_contents);
  if (status.ok()) {
    status = ReplaceFile(models_directory_.GetManifestPath(name), EncodeManifest(manifest));
  }
  if (!status.ok()) TryRemoveFile(path);
  return status;
}

// `attempted_manifest` is visible but may not be durable. Files are removed only after the previous
// manifest is durable again, because either one may survive a crash. The new version number is not
// reused, because a replica may have read it.
void ModelStore::RevertCommit(std::string_view name, const Manifest& attempted_manifest) {
  Manifest& manifest = manifests_[std::string(name)];
  manifest.next_version_number = attempted_manifest.next_version_number;
  if (ReplaceManifest(name, manifest).ok() &&
      SyncDirectory(models_directory_.GetModelPath(name)).ok()) {
    RemoveObsoleteFiles(name);
  }
}

// Removes files that the durable manifest does not reference. Failures are retried on the next
// call.
void ModelStore::RemoveObsoleteFiles(std::string_view name) const {
  const Manifest& manifest = GetManifest(name);
  for (const std::string& file_name :
       ListDirectory(models_directory_.GetModelPath(name)).value_or(std::vector<std::string>())) {
    const std::optional<std::uint64_t> number = ParseVersionFileName(file_name);
    const bool is_obsolete =
        number && *number <= manifest.next_version_number && !manifest.FindVersion(*number);
    if (is_obsolete || IsTemporaryFile(file_name)) {
      TryRemoveFile(models_directory_.GetModelPath(name) / file_name);
    }
  }
}

void ModelStore::EnsureReserveFile() const {
  if (!PathExists(reserve_file_path_)) {
    ReplaceFile(reserve_file_path_, std::string(kReserveFileBytes, '\0')).IgnoreError();
  }
}

}  // namespace som::server
