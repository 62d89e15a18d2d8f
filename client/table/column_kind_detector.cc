#include "client/table/column_kind_detector.h"

#include <algorithm>
#include <array>
#include <regex>

namespace som::client {
namespace {

// Matches dates such as "Jan 31, 2024", "31 January 2024" and "31/Jan/2024:12:30:00 +0000".
bool IsDateWithMonthName(std::string_view field) {
  static constexpr std::array<std::string_view, 12> kMonths = {
      "January", "February", "March",     "April",   "May",      "June",
      "July",    "August",   "September", "October", "November", "December"};
  constexpr std::string_view kDateCharacters = "0123456789-/:.,+ ";
  const std::size_t word_start = std::min(field.find_first_not_of(kDateCharacters), field.size());
  const std::string_view word =
      field.substr(word_start, field.find_first_of(kDateCharacters, word_start) - word_start);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto starts_with_word = [&](std::string_view month) { return month.starts_with(word); };
  return word.size() >= 3 && std::ranges::any_of(kMonths, starts_with_word) &&
         std::ranges::count_if(field, is_digit) >= 3;
}

// Also matches dates and times such as 2024-01-31, 31.01.24 and 12:30, but not addresses, versions
// or ranges such as 10.0.0.3, 1.2.3 and 18-25.
bool IsDateOrTime(std::string_view field) {
  static const std::regex prefix_pattern(
      R"(\d{4}[-/]\d\d?\b|\d{4}(\.\d\d?){2}|(\d\d?[-/]){2}\d\d|(\d\d?\.){2}\d{4}|)"
      R"((\d\d\.){2}\d\d(?![.\d])|\d\d?:\d\d)");
  return IsDateWithMonthName(field) ||
         (field.find_first_not_of("0123456789-/:.+ TZAPM") == std::string_view::npos &&
          std::regex_search(field.begin(), field.end(), prefix_pattern,
                            std::regex_constants::match_continuous));
}

}  // namespace

void ColumnKindDetector::AddField(std::string_view field, FieldKind kind) {
  counts_.CountField(kind);
  if (kind == FieldKind::kText && text_values_.size() < 2 &&
      !std::ranges::contains(text_values_, field)) {
    text_values_.emplace_back(field);
  }
}

Column::Kind ColumnKindDetector::InferKind() const {
  // A single distinct token among numbers, such as "?", is a missing-value marker at any frequency.
  if (text_values_.empty() || counts_.IsMostlyNumeric() ||
      (counts_.number_count > 0 && text_values_.size() == 1)) {
    return Column::Kind::kNumeric;
  }
  return std::ranges::all_of(text_values_, IsDateOrTime) ? Column::Kind::kDateTime
                                                         : Column::Kind::kText;
}

}  // namespace som::client
