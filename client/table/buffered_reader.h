#pragma once

#include <iconv.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/util/file_descriptor.h"

namespace som::client {

// Removes the leading UTF-8 byte order marks, which concatenated files also have between lines.
std::string_view StripByteOrderMark(std::string_view text);

// Buffered reader for a file or pipe. Error messages omit the path; the caller prepends it.
class BufferedReader {
 public:
  // A `path` of "-" opens standard input.
  static absl::StatusOr<BufferedReader> Open(const std::string& path);

  // The buffered, unconsumed bytes. Invalidated by the next read.
  std::string_view buffered_data() const {
    return std::string_view(buffer_).substr(consumed_bytes_);
  }
  void ConsumeBytes(std::size_t byte_count) { consumed_bytes_ += byte_count; }
  // Whether the end of the file was reached, so that all remaining bytes are buffered.
  bool at_eof() const { return at_eof_; }

  // Appends the result of one read(2) to the buffer. Blocks on an empty pipe.
  absl::Status FillBuffer();
  // Reads until at least `byte_count` bytes are buffered, or until the end of the file.
  absl::Status EnsureBuffered(std::size_t byte_count);
  // Waits up to `timeout`, and returns whether a read would complete without blocking.
  bool IsReadable(std::chrono::milliseconds timeout = {}) const;

  // Converts the buffered bytes and all subsequent input from `encoding` to UTF-8.
  absl::Status SetEncoding(const std::string& encoding);

  // Reads directly into `out`. Returns the byte count, which is less than `out.size()` only at the
  // end of the file.
  absl::StatusOr<std::size_t> ReadBytes(std::span<char> out);

  // The number of unconsumed bytes, or nullopt if the input is not a regular file.
  std::optional<std::uint64_t> GetRemainingBytes() const;
  // Copies the rest of a pipe or of converted text to a temporary file. The methods below require
  // this.
  absl::Status MakeSeekable();
  // The file offset of the first unconsumed byte.
  std::uint64_t offset() const { return file_offset_ - buffered_data().size(); }
  absl::Status SeekToOffset(std::uint64_t new_offset);
  // Fills `out` from `skipped_bytes` bytes after the first unconsumed byte, without consuming
  // input.
  absl::Status PeekBytes(std::uint64_t skipped_bytes, std::span<char> out) const;

 private:
  struct IconvCloser {
    void operator()(iconv_t decoder) const { iconv_close(decoder); }
  };

  explicit BufferedReader(FileDescriptor file);
  absl::StatusOr<std::size_t> ReadFromFile(std::span<char> out);
  absl::Status AppendChunk(std::string& destination);
  absl::Status DecodePendingBytes();

  FileDescriptor file_;
  std::optional<std::uint64_t> file_size_;
  std::uint64_t file_offset_ = 0;
  std::string buffer_;
  std::size_t consumed_bytes_ = 0;
  bool at_eof_ = false;
  std::unique_ptr<void, IconvCloser> decoder_;
  std::string encoding_;
  std::string undecoded_bytes_;
};

}  // namespace som::client
