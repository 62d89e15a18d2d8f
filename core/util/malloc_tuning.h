#pragma once

#include <malloc.h>

#include <algorithm>

namespace som {

// By default, glibc returns the buffers of each large message or epoch to the kernel, which causes
// page faults for the next one, and creates up to eight arenas per host CPU.
inline void TuneAllocator(int thread_count) {
  constexpr int kMiB = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 32 * kMiB);
  mallopt(M_ARENA_MAX, std::max(thread_count, 2));
}

}  // namespace som
