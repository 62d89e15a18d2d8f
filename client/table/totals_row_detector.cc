#include "client/table/totals_row_detector.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <ranges>

#include "absl/strings/match.h"

namespace som::client {
namespace {

bool IsTotalsLabel(std::string_view field) {
  const auto matches_field = [field](absl::string_view label) {
    return absl::EqualsIgnoreCase({field.data(), field.size()}, label);
  };
  static constexpr std::array<absl::string_view, 5> kTotalsLabels = {
      "total", "totals", "total:", "grand total", "sum"};
  return std::ranges::any_of(kTotalsLabels, matches_field);
}

// The tolerance is needed because a spreadsheet exports rounded values but sums exact ones.
bool IsCloseToSum(double value, double sum) {
  return sum != 0 && std::abs(value - sum) <= 1e-3 * std::abs(sum);
}

}  // namespace

TotalsRowDetector::Match TotalsRowDetector::AddRow(std::string_view first_field,
                                                   std::span<const double> row) {
  column_sums_.resize(row.size());
  const Match match = MatchRow(first_field, row);
  for (const auto [value, sums] : std::views::zip(row, column_sums_)) {
    sums.last_value = std::isfinite(value) ? value : 0;
    sums.sum += sums.last_value;
    sums.sum_of_squares += sums.last_value * sums.last_value;
  }
  return match;
}

TotalsRowDetector::Match TotalsRowDetector::MatchRow(std::string_view first_field,
                                                     std::span<const double> row) const {
  const bool has_totals_label = IsTotalsLabel(first_field);
  const auto is_large = [](double value, const ColumnSums& sums) {
    return value * value > 2 * sums.sum_of_squares;
  };
  // Fast path, taken by nearly every row.
  if (!has_totals_label &&
      !std::ranges::contains(std::views::zip_transform(is_large, row, column_sums_), true)) {
    return Match::kNone;
  }
  std::size_t mismatch_count = 0;
  bool has_significant_match = false;
  for (const auto [value, sums] : std::views::zip(row, column_sums_)) {
    if (IsCloseToSum(value, sums.sum)) {
      if (has_totals_label) return Match::kLabeled;
      // Excludes chance matches: small counts, and geometric sequences with ratio 2.
      has_significant_match |= is_large(value, sums) && value != 2 * sums.last_value;
    } else if (!has_totals_label && !std::isnan(value) && value != sums.sum &&
               2 * ++mismatch_count > row.size()) {
      return Match::kNone;
    }
  }
  return has_significant_match ? Match::kUnlabeled : Match::kNone;
}

}  // namespace som::client
