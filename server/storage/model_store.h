#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/util/file_util.h"
#include "server/storage/manifest.h"

namespace som::server {

// Returns INVALID_ARGUMENT unless `name` is a valid model name, and thus a safe directory name.
absl::Status ValidateModelName(std::string_view name);

// Read access to the on-disk layout: models/NAME/manifest, and models/NAME/NUMBER.som for each
// version.
class ModelsDirectory {
 public:
  explicit ModelsDirectory(const std::filesystem::path& data_directory)
      : path_(data_directory / "models") {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path GetModelPath(std::string_view name) const { return path_ / name; }
  std::filesystem::path GetVersionPath(std::string_view name, std::uint64_t number) const;
  std::filesystem::path GetManifestPath(std::string_view name) const;

  // Returns the names in sorted order.
  absl::StatusOr<std::vector<std::string>> ListModelNames() const;
  // Returns an empty manifest if the directory of `name` has neither a manifest nor version files.
  absl::StatusOr<Manifest> ReadManifest(std::string_view name) const;

 private:
  std::filesystem::path path_;
};

// Writes models to disk. Replacing a manifest is the commit point. Not thread-safe. docs/storage.md
// specifies the durability guarantees.
class ModelStore {
 public:
  static absl::StatusOr<std::unique_ptr<ModelStore>> Open(
      const std::filesystem::path& data_directory, bool read_only);

  const ModelsDirectory& models_directory() const { return models_directory_; }

  // Reads and caches the manifest of `name`. Unless read-only, also removes files left by a crash.
  absl::Status LoadManifest(std::string_view name);
  // Returns the manifest most recently loaded or committed.
  const Manifest& GetManifest(std::string_view name) const;

  // Durably writes `manifest` and removes the files of versions that it no longer lists.
  // `model_file_contents`, if non-empty, is the serialized latest version. On error, the model
  // retains its previous versions.
  absl::Status Commit(std::string_view name, const Manifest& manifest,
                      std::string_view model_file_contents = {});

 private:
  ModelStore(const std::filesystem::path& data_directory, bool read_only, FileDescriptor lock_file);

  absl::Status CreateModelDirectory(std::string_view name) const;
  absl::Status ReplaceManifest(std::string_view name, const Manifest& manifest) const;
  absl::Status WriteVersion(std::string_view name, const Manifest& manifest,
                            std::string_view model_file_contents) const;
  void RevertCommit(std::string_view name, const Manifest& attempted_manifest);
  void RemoveObsoleteFiles(std::string_view name) const;
  void EnsureReserveFile() const;

  ModelsDirectory models_directory_;
  std::filesystem::path reserve_file_path_;  // Reserves space for deletes on a full disk.
  bool read_only_;
  FileDescriptor lock_file_;
  std::map<std::string, Manifest, std::less<>> manifests_;
};

}  // namespace som::server
