#include "client/table/buffered_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/util/file_util.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {

std::string_view StripByteOrderMark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  while (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return text;
}

absl::StatusOr<BufferedReader> BufferedReader::Open(const std::string& path) {
  FileDescriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_valid()) return MakeErrnoError("open", "file");
  return BufferedReader(std::move(file));
}

BufferedReader::BufferedReader(FileDescriptor file) : file_(std::move(file)) {
  struct stat file_stat{};
  if (fstat(file_.get(), &file_stat) != 0 || !S_ISREG(file_stat.st_mode)) return;
  file_size_ = static_cast<std::uint64_t>(file_stat.st_size);
  file_offset_ = static_cast<std::uint64_t>(lseek(file_.get(), 0, SEEK_CUR));
}

absl::StatusOr<std::size_t> BufferedReader::ReadFromFile(std::span<char> out) {
  const ssize_t bytes_read = TEMP_FAILURE_RETRY(read(file_.get(), out.data(), out.size()));
  // Always DATA_LOSS, whatever errno is, so that the client does not retry the RPC.
  if (bytes_read < 0) return absl::DataLossError(GetMessage(MakeErrnoError("read", "file")));
  at_eof_ = bytes_read == 0;
  file_offset_ += static_cast<std::uint64_t>(bytes_read);
  return static_cast<std::size_t>(bytes_read);
}

absl::Status BufferedReader::AppendChunk(std::string& destination) {
  constexpr std::size_t kChunkBytes = std::size_t{1} << 18;
  const std::size_t old_size = destination.size();
  absl::StatusOr<std::size_t> bytes_read;
  destination.resize_and_overwrite(old_size + kChunkBytes, [&](char* data, std::size_t) {
    bytes_read = ReadFromFile({data + old_size, kChunkBytes});
    return old_size + bytes_read.value_or(0);
  });
  return bytes_read.status();
}

absl::Status BufferedReader::FillBuffer() {
  buffer_.erase(0, std::exchange(consumed_bytes_, 0));
  if (!decoder_) return AppendChunk(buffer_);
  SOM_RETURN_IF_ERROR(AppendChunk(undecoded_bytes_));
  return DecodePendingBytes();
}

absl::Status BufferedReader::EnsureBuffered(std::size_t byte_count) {
  while (buffered_data().size() < byte_count && !at_eof_) SOM_RETURN_IF_ERROR(FillBuffer());
  return absl::OkStatus();
}

bool BufferedReader::IsReadable(std::chrono::milliseconds timeout) const {
  if (file_size_ || at_eof_) return true;
  pollfd request{.fd = file_.get(), .events = POLLIN};
  return poll(&request, 1, static_cast<int>(timeout.count())) != 0;
}

absl::Status BufferedReader::SetEncoding(const std::string& encoding) {
  iconv_t decoder = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(decoder) == -1) {
    return InvalidArgumentErrorf("unknown --encoding {}; `iconv -l` lists the supported encodings",
                                 QuoteExcerpt(encoding));
  }
  decoder_.reset(decoder);
  encoding_ = encoding;
  undecoded_bytes_ = buffered_data();
  buffer_.clear();
  consumed_bytes_ = 0;
  return DecodePendingBytes();
}

absl::Status BufferedReader::DecodePendingBytes() {
  constexpr std::size_t kMaxExpansionFactor = 4;
  char* source = undecoded_bytes_.data();
  std::size_t source_bytes_left = undecoded_bytes_.size();
  std::size_t destination_bytes_left = source_bytes_left * kMaxExpansionFactor;
  buffer_.resize(buffer_.size() + destination_bytes_left);
  char* destination = buffer_.data() + buffer_.size() - destination_bytes_left;
  errno = 0;
  iconv(decoder_.get(), &source, &source_bytes_left, &destination, &destination_bytes_left);
  const bool is_invalid = errno == EILSEQ || (at_eof_ && source_bytes_left > 0);
  buffer_.resize(buffer_.size() - destination_bytes_left);
  undecoded_bytes_.erase(0, undecoded_bytes_.size() - source_bytes_left);
  if (is_invalid) {
    return InvalidArgumentErrorf("invalid {} sequence at byte offset {}", encoding_,
                                 file_offset_ - source_bytes_left);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::size_t> BufferedReader::ReadBytes(std::span<char> out) {
  std::size_t total_bytes = buffered_data().copy(out.data(), out.size());
  ConsumeBytes(total_bytes);
  while (total_bytes < out.size() && !at_eof_) {
    SOM_ASSIGN_OR_RETURN(const std::size_t bytes_read, ReadFromFile(out.subspan(total_bytes)));
    total_bytes += bytes_read;
  }
  return total_bytes;
}

std::optional<std::uint64_t> BufferedReader::GetRemainingBytes() const {
  if (!file_size_) return std::nullopt;
  return *file_size_ - std::min(*file_size_, file_offset_) + buffered_data().size();
}

absl::Status BufferedReader::MakeSeekable() {
  if (file_size_ && !decoder_) return absl::OkStatus();
  std::error_code ignored_error;
  const std::string temp_directory = std::filesystem::temp_directory_path(ignored_error);
  std::string path = temp_directory + "/som.XXXXXX";
  FileDescriptor temp_file(mkostemp(path.data(), O_CLOEXEC));
  if (!temp_file.is_valid()) return MakeErrnoError("create a temporary file in", temp_directory);
  unlink(path.c_str());
  while (true) {
    SOM_RETURN_IF_ERROR(
        WriteAll(temp_file.get(), buffered_data(), "a temporary file in " + temp_directory));
    ConsumeBytes(buffered_data().size());
    if (at_eof_) break;
    SOM_RETURN_IF_ERROR(FillBuffer());
  }
  lseek(temp_file.get(), 0, SEEK_SET);
  *this = BufferedReader(std::move(temp_file));
  return absl::OkStatus();
}

absl::Status BufferedReader::SeekToOffset(std::uint64_t new_offset) {
  if (lseek(file_.get(), static_cast<off_t>(new_offset), SEEK_SET) < 0) {
    return MakeErrnoError("seek in", "file");
  }
  *this = BufferedReader(std::move(file_));
  return absl::OkStatus();
}

absl::Status BufferedReader::PeekBytes(std::uint64_t skipped_bytes, std::span<char> out) const {
  const auto start = static_cast<off_t>(offset() + skipped_bytes);
  const ssize_t bytes_read = TEMP_FAILURE_RETRY(pread(file_.get(), out.data(), out.size(), start));
  if (bytes_read < 0) return absl::DataLossError(GetMessage(MakeErrnoError("read", "file")));
  if (std::cmp_less(bytes_read, out.size())) {
    return absl::DataLossError("file was truncated while being read");
  }
  return absl::OkStatus();
}

}  // namespace som::client
