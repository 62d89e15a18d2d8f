#pragma once

// Model access, memory reservation and scheduling for handlers.

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/features/row_batch.h"
#include "core/model/model.h"
#include "core/util/status.h"
#include "server/handlers/handler_context.h"
#include "server/registry/registry.h"
#include "server/rpc/call.h"
#include "server/util/background_executor.h"

namespace som::server {

// Returns the model version selected by the `model` and `version` fields of `request`.
absl::StatusOr<ModelHandle> FindRequestedModel(const HandlerContext& context, const auto& request) {
  return context.backend.registry.FindVersion(request.model(), request.version());
}

// Calls Registry::Publish, unless the call has been cancelled.
absl::StatusOr<ModelHandle> PublishModel(const HandlerContext& context, std::string_view name,
                                         Model model, const PublishOptions& options,
                                         MemoryReservation memory);

// Resizes the call's reservation to a total of `bytes`. See MemoryReservation::Resize for
// `purpose`.
absl::Status ReserveMemory(const HandlerContext& context, std::size_t bytes,
                           std::string_view purpose);

// Adds `bytes` to the call's reservation.
inline absl::Status GrowReservation(const HandlerContext& context, std::size_t bytes,
                                    std::string_view purpose) {
  return ReserveMemory(context, context.memory.bytes() + bytes, purpose);
}

inline std::size_t CountCategoricalFeatures(const Model& model) {
  return std::ranges::count_if(model.schema.encodings, &FeatureEncoding::is_categorical);
}

// Calls `process_slice` on consecutive slices of `rows`, each a few milliseconds of work, so that
// large calls interleave and cancellation is prompt. Empty `rows` produce one empty slice.
absl::Status ForEachRowSlice(
    const HandlerContext& context, const Model& model, RowBatch rows,
    absl::FunctionRef<absl::Status(const RowBatch&, std::size_t first_row)> process_slice);

// Runs `task` at lower priority than lookups and returns its absl::StatusOr. Does not run `task` if
// the call has been cancelled.
template <typename Task>
std::invoke_result_t<Task> RunAtLowPriority(const HandlerContext& context, Task task) {
  if (context.stop_token.stop_requested()) return MakeCallCancelledError();
  std::invoke_result_t<Task> result;
  SOM_RETURN_IF_ERROR(RunInBackground(context.backend.registry.options().thread_count, [&] {
    result = task();
    return absl::OkStatus();
  }));
  return result;
}

// Like RunAtLowPriority, but first waits for a slot in `Backend::view_limiter`.
template <typename Task>
std::invoke_result_t<Task> RunWithConcurrencyLimit(const HandlerContext& context, Task task) {
  std::invoke_result_t<Task> result;
  SOM_RETURN_IF_ERROR(context.backend.view_limiter.Run(context.stop_token, [&] {
    return CatchExceptions([&] {
      result = RunAtLowPriority(context, task);
      return absl::OkStatus();
    });
  }));
  return result;
}

}  // namespace som::server
