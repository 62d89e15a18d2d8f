#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "client/table/buffered_reader.h"

namespace som::client {

// The parsed header of a .npy file.
struct NpyHeader {
  char dtype_kind = 'f';  // NumPy's dtype.kind: b, i, u or f.
  std::size_t item_bytes = 0;
  bool needs_byte_swap = false;  // The byte order is not the native one.
  bool fortran_order = false;
  std::vector<std::uint64_t> shape;
};

// Consumes all bytes before the array data. Supports format versions 1 to 3.
absl::StatusOr<NpyHeader> ReadNpyHeader(BufferedReader& reader);

}  // namespace som::client
