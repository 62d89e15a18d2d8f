#pragma once

#include <unistd.h>

#include <filesystem>
#include <format>
#include <fstream>
#include <string>
#include <string_view>

namespace som {

// A temporary file that the destructor deletes.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view content) {
    std::ofstream(path_, std::ios::binary) << content;
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::filesystem::remove(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_ =
      std::filesystem::temp_directory_path() / std::format("som-table-{}", getpid());
};

}  // namespace som
