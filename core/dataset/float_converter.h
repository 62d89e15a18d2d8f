#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/features/row_batch.h"
#include "core/features/scaler.h"

namespace som {

// Converts streamed training rows to float, using a per-column origin and gain estimated from the
// initial rows. Those rows also set the bound that separates out-of-range values, such as a 1e300
// sentinel, from a heavy tail.
class FloatConverter {
 public:
  // A converted value below this magnitude is always in range.
  static constexpr float kMaxUncheckedMagnitude = 1e9F;

  // `initial_rows` is row-major with `column_count` values per row. Collective: for each column,
  // all ranks use the estimate of the rank with the most finite values.
  FloatConverter(std::span<const double> initial_rows, std::size_t column_count, Scaling scaling,
                 Metric metric, const Communicator& communicator);

  // Applies only the origin and gain.
  const Scaler& scaler() const { return scaler_; }

  // Raises the bound of `column` to the maximum, regardless of its initial rows.
  void DisableRangeCheck(std::size_t column);
  // Leaves the values of `column` unchanged, since they are not measurements.
  void DisableConversion(std::size_t column);

  // Slow path for a row that `scaler()` converted to `converted_row` with a value that is missing
  // or above kMaxUncheckedMagnitude. Returns the first out-of-range column, if any. Sets the origin
  // of a column at its first value, and updates `converted_row` to match.
  std::optional<std::size_t> FindOutOfRangeColumn(const RowBatch& rows, std::size_t row,
                                                  std::span<float> converted_row);

  // Returns the scaler common to all ranks. Ranks may have different origins for a column that was
  // missing in the initial rows, so this shifts the local `converted_rows` to the common origin.
  Scaler SynchronizeScaler(const Communicator& communicator, Matrix& converted_rows) const;

 private:
  Scaler scaler_;  // A column's origin is NaN until its first non-missing value.
  std::vector<float> max_magnitudes_;
};

}  // namespace som
