#include "core/training/implication_miner.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

namespace som {
namespace {

// The work per row is quadratic in this.
constexpr std::size_t kMaxCategoricalFeatureCount = 64;
// An implication's minimum count of rows with its premise, and its minimum expected violation count
// if the two features were independent.
constexpr double kMinPremiseRowCount = 30;
constexpr double kMinExpectedViolationCount = 10;

}  // namespace

ImplicationMiner::ImplicationMiner(const FeatureSchema& schema, const Matrix& rows,
                                   const Communicator& communicator)
    : schema_(schema), communicator_(communicator), dimension_count_(schema.CountDimensions()) {
  const std::size_t categorical_count =
      std::ranges::count(schema.encodings, true, &FeatureEncoding::is_categorical);
  if (categorical_count < 2 || categorical_count > kMaxCategoricalFeatureCount) return;
  feature_count_ = categorical_count;
  for (std::size_t row = 0; row < rows.row_count(); ++row) {
    for (const auto [feature, encoding] : std::views::enumerate(schema.encodings)) {
      if (!encoding.is_categorical) continue;
      const std::span indicators =
          rows[row].subspan(encoding.first_indicator, encoding.indicator_count());
      const auto largest = std::ranges::max_element(indicators);
      const bool is_other = largest == indicators.end() || *largest <= rows[row][feature];
      set_dimensions_.push_back(
          is_other ? feature : encoding.first_indicator + (largest - indicators.begin()));
    }
  }
  total_sums_ = SumPartners(std::vector(
      std::from_range, std::views::iota(0U, static_cast<std::uint32_t>(rows.row_count()))));
}

std::vector<Implication> ImplicationMiner::FindImplications(
    std::span<const std::uint32_t> excluded_rows) const {
  if (feature_count_ == 0) return {};
  std::vector<double> sums = SumPartners(excluded_rows);
  std::ranges::transform(total_sums_, sums, sums.begin(), std::minus());
  const std::size_t stride = 2 * feature_count_ + 1;
  const auto get_row_count = [&](std::size_t dimension) { return sums[dimension * stride]; };
  double total_row_count = 0;
  for (std::size_t i = 0; i < dimension_count_; ++i)
    total_row_count += get_row_count(i) / static_cast<double>(feature_count_);

  std::vector<std::pair<double, Implication>> candidates;
  const auto first_indicator = static_cast<std::uint32_t>(schema_.features.size());
  for (std::uint32_t premise = first_indicator; premise < dimension_count_; ++premise) {
    const double row_count = get_row_count(premise);
    for (std::size_t i = 0; i < feature_count_ && row_count >= kMinPremiseRowCount; ++i) {
      const double sum = sums[premise * stride + 2 * i + 1];
      const auto partner = static_cast<std::uint32_t>(sum / row_count);
      const bool is_constant =
          partner * row_count == sum && partner * sum == sums[premise * stride + 2 * i + 2];
      if (!is_constant || partner == premise || partner < first_indicator) continue;
      const double expected_violations = row_count * (1 - get_row_count(partner) / total_row_count);
      if (expected_violations >= kMinExpectedViolationCount)
        candidates.emplace_back(expected_violations, Implication{premise, partner});
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &std::pair<double, Implication>::first);
  return {std::from_range,
          candidates | std::views::take(kMaxImplicationCount) | std::views::values};
}

std::vector<double> ImplicationMiner::SumPartners(
    std::span<const std::uint32_t> row_indices) const {
  const std::size_t stride = 2 * feature_count_ + 1;  // The first sum is the row count.
  std::vector<double> sums(dimension_count_ * stride);
  std::vector<double> terms(stride, 1);
  for (const std::uint32_t row : row_indices) {
    const std::span dimensions =
        std::span(set_dimensions_).subspan(row * feature_count_, feature_count_);
    for (std::size_t i = 0; i < feature_count_; ++i) {
      terms[2 * i + 1] = dimensions[i];
      terms[2 * i + 2] = terms[2 * i + 1] * dimensions[i];
    }
    for (const std::uint32_t dimension : dimensions) {
      for (std::size_t i = 0; i < stride; ++i) sums[dimension * stride + i] += terms[i];
    }
  }
  communicator_.AllReduceSum(sums);
  return sums;
}

}  // namespace som
