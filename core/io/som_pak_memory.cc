#include "core/io/som_pak_memory.h"

#include <cstdint>
#include <string>

namespace som {

std::size_t EstimateCodExportBytes(const Model& model) {
  constexpr std::size_t kBytesPerNumber = 25;  // The longest formatted double and a space.
  // Percent-encoding expands a byte to at most 3, as in %20.
  const auto get_token_bytes = [](const std::string& name) { return 1 + 3 * name.size(); };
  std::size_t text_bytes = 1024 + kBytesPerNumber * model.cells.values().size();
  // A feature has a center and a factor, and possibly the two parameters of a log transform.
  for (const std::string& name : model.schema.features) {
    text_bytes += get_token_bytes(name) + 4 * kBytesPerNumber;
  }
  for (const std::int32_t label : model.labels.majority_labels) {
    if (label != kNoLabel) text_bytes += get_token_bytes(model.labels.names[label]);
  }
  return 2 * text_bytes;  // Reallocation holds two copies.
}

std::size_t EstimateCodImportBytes(std::string_view text) {
  // A double in a growing vector, then a float and its copy in the search index.
  constexpr std::size_t kBytesPerToken = 24;
  // A cell's line parser, statistics and label.
  constexpr std::size_t kBytesPerLine = 160;
  std::size_t token_count = 0;
  std::size_t line_count = 0;
  bool in_token = false;
  bool in_line = false;
  for (const unsigned char byte : text) {
    const bool is_printable = byte > ' ';
    token_count += is_printable && !in_token;
    line_count += is_printable && !in_line;
    in_token = is_printable;
    in_line = is_printable || (in_line && byte != '\n' && byte != '\r');
  }
  return 2 * text.size() + kBytesPerToken * token_count + kBytesPerLine * line_count;
}

}  // namespace som
