#pragma once

#include <cstddef>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace som {

// Restricts SIMD dispatch to AVX2 and older targets. Must be called before any search.
void DisableAvx512();

// Returns the name of the SIMD target in use, such as "AVX2".
std::string_view GetInstructionSetName();

// Yields the CPU if the calling thread is SCHED_IDLE and has not yielded recently. Long loops call
// this periodically.
void MaybeYield();

// Calls `body(begin, end)` on ranges that partition [0, `count`), in the calling thread's oneTBB
// arena. `cycles_per_item` is a cost estimate; a loop too small to amortize a thread wakeup runs
// inline.
void ParallelFor(std::size_t count, std::size_t cycles_per_item,
                 absl::FunctionRef<void(std::size_t, std::size_t)> body);

}  // namespace som
