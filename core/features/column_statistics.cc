#include "core/features/column_statistics.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "core/base/parallel.h"

namespace som {

void AllReduceColumnSums(const Communicator& communicator, ColumnSums& sums) {
  communicator.AllReduceSum(sums.weights);
  communicator.AllReduceSum(sums.sums);
  communicator.AllReduceSum(sums.squared_sums);
  for (const std::vector<float>& minima : communicator.AllGather(sums.minima)) {
    std::ranges::transform(sums.minima, minima, sums.minima.begin(), std::ranges::min);
  }
  for (const std::vector<float>& maxima : communicator.AllGather(sums.maxima)) {
    std::ranges::transform(sums.maxima, maxima, sums.maxima.begin(), std::ranges::max);
  }
}

ColumnSums ComputeColumnSums(const Matrix& rows, std::span<const float> weights,
                             const Communicator& communicator) {
  // The partitioning is independent of the thread count, so the sums are deterministic.
  const std::size_t partition_count = std::clamp<std::size_t>(rows.row_count() / 1024, 1, 32);
  std::vector<ColumnSums> partial_sums(partition_count, ColumnSums(rows.width()));
  ParallelFor(partition_count, rows.values().size() / partition_count,
              [&](std::size_t begin, std::size_t end) {
                for (std::size_t partition = begin; partition < end; ++partition) {
                  const std::size_t first_row = partition * rows.row_count() / partition_count;
                  const std::size_t row_count =
                      (partition + 1) * rows.row_count() / partition_count - first_row;
                  ColumnSums local_sums(rows.width());  // Thread-local, to avoid false sharing.
                  AddToColumnSums(
                      rows.values().subspan(first_row * rows.width(), row_count * rows.width()),
                      weights.empty() ? weights : weights.subspan(first_row, row_count),
                      local_sums);
                  partial_sums[partition] = std::move(local_sums);
                }
              });
  ColumnSums total(rows.width());
  for (const ColumnSums& partial : partial_sums) {
    for (std::size_t i = 0; i < rows.width(); ++i) {
      total.weights[i] += partial.weights[i];
      total.sums[i] += partial.sums[i];
      total.squared_sums[i] += partial.squared_sums[i];
      total.minima[i] = std::min(total.minima[i], partial.minima[i]);
      total.maxima[i] = std::max(total.maxima[i], partial.maxima[i]);
    }
  }
  AllReduceColumnSums(communicator, total);
  return total;
}

}  // namespace som
