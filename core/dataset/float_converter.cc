#include "core/dataset/float_converter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace som {
namespace {

constexpr double kMaxInRangeMagnitude = 1e15;
constexpr double kMinUnscaledUnit = 1e-20;
constexpr double kMaxConvertedMagnitude = 1e18;

struct ColumnEstimate {
  double median = std::numeric_limits<double>::quiet_NaN();
  double spread = 0;  // 90th percentile of the absolute deviation from `median`.
  std::size_t value_count = 0;
};

ColumnEstimate EstimateColumn(std::vector<double>& values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  const double median = std::ranges::min(values[(values.size() - 1) / 2], values[values.size() / 2],
                                         {}, [](double value) { return std::abs(value); });
  for (double& value : values) value = std::abs(value - median);
  const auto percentile_90 =
      values.begin() + static_cast<std::ptrdiff_t>((values.size() - 1) * 9 / 10);
  std::ranges::nth_element(values, percentile_90);
  return {
      .median = median, .spread = std::min(*percentile_90, 1e300), .value_count = values.size()};
}

std::vector<ColumnEstimate> EstimateColumns(std::span<const double> rows, std::size_t column_count,
                                            const Communicator& communicator) {
  std::vector<ColumnEstimate> estimates(column_count);
  std::vector<double> values;
  for (std::size_t column = 0; column < column_count; ++column) {
    values.clear();
    for (std::size_t index = column; index < rows.size(); index += column_count) {
      if (std::isfinite(rows[index])) values.push_back(rows[index]);
    }
    estimates[column] = EstimateColumn(values);
  }
  std::vector<ColumnEstimate> best_estimates(column_count);
  for (const std::vector<ColumnEstimate>& rank_estimates : communicator.AllGather(estimates)) {
    for (std::size_t column = 0; column < column_count; ++column) {
      if (rank_estimates[column].value_count > best_estimates[column].value_count) {
        best_estimates[column] = rank_estimates[column];
      }
    }
  }
  return best_estimates;
}

}  // namespace

FloatConverter::FloatConverter(std::span<const double> initial_rows, std::size_t column_count,
                               Scaling scaling, Metric metric, const Communicator& communicator)
    : scaler_(Scaler::MakeUnscaled(std::vector<double>(column_count))),
      max_magnitudes_(column_count, kMaxInRangeMagnitude) {
  // A nonzero origin would change the angles between rows.
  if (scaling == Scaling::kNone && metric == Metric::kCosine) return;
  const std::vector<ColumnEstimate> estimates =
      EstimateColumns(initial_rows, column_count, communicator);
  for (std::size_t column = 0; column < column_count; ++column) {
    const double median = estimates[column].median;
    const double spread = estimates[column].spread;
    scaler_.origins[column] = median;
    if (spread < std::numeric_limits<double>::min()) continue;

    // A power-of-two gain and an origin that is a multiple of `unit` keep exactly representable
    // values exact, which preserves distance ties between cells.
    const double unit = std::ldexp(1.0, std::ilogb(spread));
    scaler_.origins[column] = std::abs(median) <= 4 * spread ? 0 : std::round(median / unit) * unit;
    if (scaling == Scaling::kNone && unit > kMinUnscaledUnit) continue;
    scaler_.gains[column] = 1 / unit;
    max_magnitudes_[column] = static_cast<float>(std::clamp<double>(
        kMaxInRangeMagnitude / unit, kMaxUncheckedMagnitude, kMaxConvertedMagnitude));
  }
}

void FloatConverter::DisableRangeCheck(std::size_t column) {
  max_magnitudes_[column] = 100 * kMaxConvertedMagnitude;
}

void FloatConverter::DisableConversion(std::size_t column) {
  scaler_.origins[column] = 0;
  scaler_.gains[column] = 1;
}

std::optional<std::size_t> FloatConverter::FindOutOfRangeColumn(const RowBatch& rows,
                                                                std::size_t row,
                                                                std::span<float> converted_row) {
  for (std::size_t column = 0; column < converted_row.size(); ++column) {
    if (std::abs(converted_row[column]) <= max_magnitudes_[column]) continue;
    const double value = rows.at(row, column);
    if (std::isnan(value)) continue;
    double& origin = scaler_.origins[column];
    if (!std::isnan(origin) || std::abs(value) > kMaxInRangeMagnitude) return column;
    origin = value;
    converted_row[column] = 0;
  }
  return std::nullopt;
}

Scaler FloatConverter::SynchronizeScaler(const Communicator& communicator,
                                         Matrix& converted_rows) const {
  Scaler common_scaler = scaler_;
  for (const std::vector<double>& origins :
       communicator.AllGather(scaler_.origins) | std::views::reverse) {
    for (std::size_t column = 0; column < origins.size(); ++column) {
      if (!std::isnan(origins[column])) common_scaler.origins[column] = origins[column];
    }
  }
  for (std::size_t column = 0; column < converted_rows.width(); ++column) {
    const double local_origin = scaler_.origins[column];
    if (std::isnan(local_origin) || local_origin == common_scaler.origins[column]) continue;
    const float shift = common_scaler.ConvertToFloat(column, local_origin);
    for (std::size_t row = 0; row < converted_rows.row_count(); ++row) {
      converted_rows[row][column] += shift;
    }
  }
  return common_scaler;
}

}  // namespace som
