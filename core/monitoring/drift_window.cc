#include "core/monitoring/drift_window.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/model/feature_statistics.h"
#include "core/simd/vector_ops.h"

namespace som {
namespace {

constexpr std::size_t kBlockCount = 20;

// Returns the first row that later rows of the same call would not evict.
std::size_t FindFirstRetainedRow(std::span<const std::int32_t> cells, std::size_t capacity) {
  if (cells.size() <= capacity) return 0;
  std::size_t first_row = cells.size();
  while (first_row > 0 && capacity > 0) capacity -= cells[--first_row] >= 0 ? 1 : 0;
  return first_row;
}

}  // namespace

// A group of rows that is evicted as a unit.
class DriftWindow::Block {
 public:
  explicit Block(const Model& model) : batch_sums_(model.cells.width()) {
    for (std::size_t i = 0; i < model.cells.width(); ++i) {
      const double radius =
          kClampStddevs * model.scoring.feature_statistics.GetDriftUnit(model.encoder(), i);
      features_.push_back({.lower_bound = model.scoring.feature_statistics.means[i] - radius,
                           .upper_bound = model.scoring.feature_statistics.means[i] + radius});
    }
  }

  std::size_t row_count() const { return cells_.size(); }

  // Adds rows [first_row, first_row + count), none of which may have failed.
  void AddRows(const Scores& scores, std::size_t first_row, std::size_t count) {
    cells_.append_range(std::span(scores.cells).subspan(first_row, count));
    alarm_count_ += std::ranges::count(std::span(scores.is_anomaly).subspan(first_row, count), 1);
    expected_alarm_count_ += count * scores.false_alarm_rate;

    const std::size_t width = features_.size();
    const std::span<const float> values =
        scores.encoded_rows.values().subspan(first_row * width, count * width);
    std::ranges::fill(batch_sums_.weights, 0);
    std::ranges::fill(batch_sums_.sums, 0);
    std::ranges::fill(batch_sums_.minima, std::numeric_limits<float>::infinity());
    std::ranges::fill(batch_sums_.maxima, -std::numeric_limits<float>::infinity());
    AddToColumnSums(values, {}, batch_sums_);
    for (std::size_t i = 0; i < width; ++i) {
      FeatureState& feature = features_[i];
      const bool is_within_bounds = batch_sums_.minima[i] >= feature.lower_bound &&
                                    batch_sums_.maxima[i] <= feature.upper_bound;
      feature.sums.Merge(
          {.present_count = batch_sums_.weights[i],
           .sum = batch_sums_.sums[i],
           .clamped_sum = is_within_bounds ? batch_sums_.sums[i] : ComputeClampedSum(values, i),
           .min_value = batch_sums_.minima[i],
           .max_value = batch_sums_.maxima[i]});
    }
  }

  void AddToSums(WindowSums& sums) const {
    sums.row_count += row_count();
    sums.alarm_count += alarm_count_;
    sums.expected_alarm_count += expected_alarm_count_;
    for (const std::int32_t cell : cells_) sums.hits[cell] += 1;
    for (std::size_t i = 0; i < features_.size(); ++i) sums.features[i].Merge(features_[i].sums);
  }

 private:
  struct FeatureState {
    double lower_bound = 0;
    double upper_bound = 0;
    WindowSums::Feature sums;
  };

  double ComputeClampedSum(std::span<const float> values, std::size_t feature) const {
    double sum = 0;
    for (std::size_t index = feature; index < values.size(); index += features_.size()) {
      if (std::isnan(values[index])) continue;
      sum += std::clamp<double>(values[index], features_[feature].lower_bound,
                                features_[feature].upper_bound);
    }
    return sum;
  }

  std::vector<std::int32_t> cells_;
  std::uint64_t alarm_count_ = 0;
  double expected_alarm_count_ = 0;
  std::vector<FeatureState> features_;
  ColumnSums batch_sums_;  // Scratch space for AddRows().
};

void WindowSums::Feature::Merge(const Feature& other) {
  present_count += other.present_count;
  sum += other.sum;
  clamped_sum += other.clamped_sum;
  min_value = std::min(min_value, other.min_value);
  max_value = std::max(max_value, other.max_value);
}

DriftWindow::DriftWindow(std::size_t capacity)
    : block_capacity_(std::clamp(capacity, kMinCapacity, kMaxCapacity) / kBlockCount) {}

DriftWindow::~DriftWindow() = default;

void DriftWindow::AddRows(const Model& model, const Scores& scores) {
  const std::size_t first_row = FindFirstRetainedRow(scores.cells, kBlockCount * block_capacity_);
  const std::scoped_lock lock(mutex_);
  total_hits_.resize(model.cells.row_count());
  for (const std::int32_t cell : scores.cells) {
    if (cell >= 0) ++total_hits_[cell];
  }
  for (std::size_t row = first_row; row < scores.cells.size();) {
    if (scores.cells[row] < 0) {
      ++row;
      continue;
    }
    Block& block = GetWritableBlock(model);
    const std::size_t end =
        std::min(scores.cells.size(), row + block_capacity_ - block.row_count());
    std::size_t count = 1;
    while (row + count < end && scores.cells[row + count] >= 0) ++count;
    block.AddRows(scores, row, count);
    row += count;
  }
}

WindowSums DriftWindow::ComputeSums(const Model& model) const {
  WindowSums sums{.full_row_count = (kBlockCount - 1) * block_capacity_,
                  .hits = std::vector<double>(model.cells.row_count()),
                  .features = std::vector<WindowSums::Feature>(model.cells.width())};
  const std::scoped_lock lock(mutex_);
  for (const Block& block : blocks_) block.AddToSums(sums);
  return sums;
}

std::vector<std::uint64_t> DriftWindow::GetTotalHits() const {
  const std::scoped_lock lock(mutex_);
  return total_hits_;
}

DriftWindow::Block& DriftWindow::GetWritableBlock(const Model& model) {
  if (!blocks_.empty() && blocks_.back().row_count() < block_capacity_) return blocks_.back();
  if (blocks_.size() == kBlockCount) blocks_.erase(blocks_.begin());
  return blocks_.emplace_back(model);
}

}  // namespace som
