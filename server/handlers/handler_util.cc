#include "server/handlers/handler_util.h"

#include <algorithm>
#include <format>
#include <utility>

#include "server/rpc/call.h"
#include "server/util/logging.h"
#include "server/util/memory_budget.h"

namespace som::server {
namespace {

// Costs are in multiplications, assuming a brute-force search of every cell for every row.
constexpr std::size_t kMaxInlineCost = std::size_t{1} << 22U;
constexpr std::size_t kSliceCostPerThread = std::size_t{1} << 30U;

std::size_t ComputeRowsPerSlice(const Model& model, std::size_t thread_count) {
  constexpr std::size_t kMaxValuesPerThread = std::size_t{1} << 18U;
  const std::size_t row_count = std::min(kSliceCostPerThread / model.cells.values().size(),
                                         kMaxValuesPerThread / model.cells.width());
  return thread_count * std::clamp<std::size_t>(row_count, 48, 8192);
}

}  // namespace

absl::StatusOr<ModelHandle> PublishModel(const HandlerContext& context, std::string_view name,
                                         Model model, const PublishOptions& options,
                                         MemoryReservation memory) {
  if (context.stop_token.stop_requested()) return MakeCallCancelledError();
  SOM_ASSIGN_OR_RETURN(ModelHandle handle, context.backend.registry.Publish(
                                               name, std::move(model), options, std::move(memory)));
  Log(options.origin == Origin::kLearned ? LogLevel::kDebug : LogLevel::kInfo,
      std::format("stored {}, version {}", name, handle->number()));
  return handle;
}

absl::Status ReserveMemory(const HandlerContext& context, std::size_t bytes,
                           std::string_view purpose) {
  return context.memory.Resize(bytes <= kMaxUnreservedBytes ? 0 : bytes, purpose);
}

absl::Status ForEachRowSlice(
    const HandlerContext& context, const Model& model, RowBatch rows,
    absl::FunctionRef<absl::Status(const RowBatch&, std::size_t)> process_slice) {
  if (rows.width == 0) rows.width = model.schema.features.size();
  if (rows.size() <= 1 || rows.size() * model.cells.values().size() <= kMaxInlineCost) {
    return process_slice(rows, 0);
  }
  tbb::task_arena& arena = context.backend.search_arena;
  const std::size_t rows_per_slice = ComputeRowsPerSlice(model, arena.max_concurrency());
  for (std::size_t first_row = 0; first_row < rows.size(); first_row += rows_per_slice) {
    if (context.stop_token.stop_requested()) return MakeCallCancelledError();
    SOM_RETURN_IF_ERROR(arena.execute(
        [&] { return process_slice(rows.Slice(first_row, rows_per_slice), first_row); }));
  }
  return absl::OkStatus();
}

}  // namespace som::server
