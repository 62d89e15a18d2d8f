#pragma once

// The raw tensor encoding of the Open Inference Protocol.

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace som::server {

static_assert(std::endian::native == std::endian::little);

template <typename T>
std::string_view AsRawBytes(std::span<const T> elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()};
}

// Relies on std::string storage being aligned for any element type `T`.
template <typename T>
std::span<const T> AsElements(const std::string& raw) {
  return {reinterpret_cast<const T*>(raw.data()), raw.size() / sizeof(T)};
}

inline void AppendLengthPrefixedString(std::string_view text, std::string& raw) {
  const std::uint32_t size = text.size();
  raw.append(AsRawBytes(std::span(&size, 1))).append(text);
}

// Calls `visit` for each length-prefixed string in `raw`. Returns false if the last is truncated.
bool ForEachLengthPrefixedString(std::string_view raw, auto visit) {
  for (std::uint32_t size = 0; !raw.empty(); raw.remove_prefix(sizeof size + size)) {
    if (raw.copy(reinterpret_cast<char*>(&size), sizeof size) < sizeof size ||
        size > raw.size() - sizeof size) {
      return false;
    }
    visit(raw.substr(sizeof size, size));
  }
  return true;
}

}  // namespace som::server
