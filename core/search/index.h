#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "core/base/matrix.h"
#include "core/base/metric.h"

namespace som {

// The k nearest cells of each row, nearest first. Both vectors have shape row count x k.
struct SearchResult {
  std::size_t k = 1;
  std::vector<std::int32_t> cells;
  std::vector<float> distances;
};

struct SearchOptions {
  std::size_t k = 1;                           // Must not exceed the cell count.
  std::span<const std::uint32_t> row_indices;  // Rows to search; empty selects all.
  std::stop_token stop_token;                  // After a stop request, the result is unspecified.
};

// The pruning methods of an Index. They affect speed only, never results.
struct PruningConfig {
  // Number of principal axes that the lower-bound filter projects onto; 0 disables projection.
  std::size_t axis_count = 0;
  // Rows within this distance of the codebook's center use the quantized search; 0 disables it.
  float quantization_radius = 0;
  // Maximum number of cell blocks that the quantized search visits per row; 0 scans all cells.
  std::size_t max_visited_blocks = 0;
  std::size_t map_width = 1;
};

// Exact k-nearest-cell search for scaled rows. Ties resolve to the lower cell index. A row's result
// is independent of the other rows, the thread count and the pruning configuration.
//
// The storage of `cells` must outlive the index and must not be modified. Thread-safe. Large
// searches run in parallel in the calling thread's oneTBB arena.
class Index {
 public:
  // Chooses the cheapest pruning for rows at about `typical_distance` from their BMU. `map_width`
  // is the width of the grid, and affects speed only.
  Index(const Matrix& cells, std::size_t map_width, Metric metric, double typical_distance);
  // Chooses the cheapest pruning for `expected_row_count` rows distributed like `probes`, using a
  // prefix of the orthonormal `axes`.
  Index(const Matrix& cells, std::size_t map_width, Metric metric, const Matrix& axes,
        const Matrix& probes, std::size_t expected_row_count);
  // Uses `config` regardless of its cost.
  Index(const Matrix& cells, Metric metric, const PruningConfig& config = {});

  Index(Index&&) noexcept;
  Index& operator=(Index&&) noexcept;
  ~Index();

  // Each row must have at least one non-missing value. For the cosine metric, rows and cells must
  // be unit vectors.
  SearchResult Search(const Matrix& rows, const SearchOptions& options = {}) const;

  const PruningConfig& pruning_config() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

// Returns, for each row, the weighted root mean square distance to the nearest `cells` that hold
// `weight_fraction` of the total of `weights`; the last cell is counted fractionally. Rows must not
// have missing values.
std::vector<float> ComputeRmsDistanceToNearest(const Matrix& rows, const Matrix& cells,
                                               std::span<const float> weights, Metric metric,
                                               double weight_fraction);

// Returns the distance matrix, of shape row count x cell count.
Matrix ComputePairwiseDistances(const Matrix& rows, const Matrix& cells, Metric metric);

}  // namespace som
