#include "client/table/number_parser.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <format>
#include <limits>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "core/util/text.h"

namespace som::client {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kMinusSign = "\u2212";

// Uses fast_float because std::from_chars does not support a decimal comma.
bool ParsePlainNumber(std::string_view field, char decimal_mark, double& value) {
  const char* begin = std::to_address(field.begin());
  const char* end = begin + field.size();
  const fast_float::parse_options options(fast_float::chars_format::general, decimal_mark);
  const auto result = fast_float::from_chars_advanced(begin, end, value, options);
  return result.ec == std::errc() && result.ptr == end && field.back() != ',';
}

bool RemovePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::size_t RemoveDigits(std::string_view& text) {
  const std::size_t digit_count = std::min(text.find_first_not_of(kDigits), text.size());
  text.remove_prefix(digit_count);
  return digit_count;
}

bool IsMissing(std::string_view field, std::span<const std::string> missing_tokens) {
  static constexpr std::array<absl::string_view, 8> kDefaultMissingTokens = {
      "", "na", "nan", "n/a", "#n/a", "<na>", "null", "none"};
  const auto matches_field = [field](absl::string_view token) {
    return absl::EqualsIgnoreCase({field.data(), field.size()}, token);
  };
  return std::ranges::any_of(kDefaultMissingTokens, matches_field) ||
         std::ranges::contains(missing_tokens, field);
}

std::optional<double> ParseBoolean(std::string_view field) {
  if (absl::EqualsIgnoreCase({field.data(), field.size()}, "true")) return 1;
  if (absl::EqualsIgnoreCase({field.data(), field.size()}, "false")) return 0;
  return std::nullopt;
}

// Whether `field` has digits in groups of three, such as 1,234 or 1 234 567,8.
bool HasThousandsSeparators(std::string_view field) {
  if (field.starts_with('-') || field.starts_with('+')) field.remove_prefix(1);
  if (field.starts_with('0')) return false;
  const std::size_t leading_digit_count = RemoveDigits(field);
  if (leading_digit_count == 0 || leading_digit_count > 3) return false;
  for (const std::string_view separator : {",", ".", " ", "'", "_", "\u00A0", "\u202F", "\u2019"}) {
    if (!field.starts_with(separator)) continue;
    while (RemovePrefix(field, separator)) {
      if (RemoveDigits(field) != 3) return false;
    }
    if (RemovePrefix(field, ".") || RemovePrefix(field, ",")) RemoveDigits(field);
    return field.empty();
  }
  return false;
}

// Removes currency, percent and accounting signs.
std::string_view StripNumberSymbols(std::string_view field) {
  for (std::size_t previous_size = 0; previous_size != field.size();) {
    previous_size = field.size();
    for (const std::string_view sign : {"$", "€", "£", "¥", "%", "(", ")", "-", "\u2212", "'"}) {
      RemovePrefix(field, sign);
      if (field.ends_with(sign)) field.remove_suffix(sign.size());
    }
    field = TrimWhitespace(field);
  }
  return field;
}

bool IsNumber(std::string_view field) { return ParseNumber(field, '.') || ParseNumber(field, ','); }

}  // namespace

std::optional<double> ParseNumber(std::string_view field, char decimal_mark) {
  double value = 0;
  if (ParsePlainNumber(field, decimal_mark, value)) return value;
  field = TrimWhitespace(field);
  const bool is_negative = RemovePrefix(field, kMinusSign);
  const bool has_sign = is_negative || RemovePrefix(field, "+");
  if ((has_sign && field.starts_with('-')) || !ParsePlainNumber(field, decimal_mark, value)) {
    return std::nullopt;
  }
  return is_negative ? -value : value;
}

char InferDecimalMark(std::string_view field) {
  const std::size_t mark_index = field.find_first_of(".,");
  if (mark_index == std::string_view::npos || !ParseNumber(field, field[mark_index])) return 0;
  return HasThousandsSeparators(StripNumberSymbols(field)) ? '\0' : field[mark_index];
}

FieldKind ClassifyField(std::string_view field, std::span<const std::string> missing_tokens) {
  double value = 0;
  if (missing_tokens.empty() && ParsePlainNumber(field, '.', value) && !std::isnan(value)) {
    return FieldKind::kNumber;
  }
  if (IsMissing(TrimWhitespace(field), missing_tokens)) return FieldKind::kMissing;
  if (ParseBoolean(TrimWhitespace(field))) return FieldKind::kNumber;
  const std::string_view stripped = StripNumberSymbols(field);
  return IsNumber(stripped) || HasThousandsSeparators(stripped) ? FieldKind::kNumber
                                                                : FieldKind::kText;
}

NumberParser::NumberParser(char decimal_mark, bool point_is_ambiguous,
                           std::vector<std::string> missing_tokens)
    : decimal_mark_(decimal_mark),
      point_is_ambiguous_(point_is_ambiguous),
      missing_tokens_(std::move(missing_tokens)) {}

bool NumberParser::ParseField(std::string_view field, double& value) {
  // A --missing token may itself be a number, such as -999.
  if (missing_tokens_.empty() || !std::ranges::contains(missing_tokens_, field)) {
    // While the decimal mark is unknown, this accepts only integers.
    if (ParsePlainNumber(field, decimal_mark_ != 0 ? decimal_mark_ : '\n', value)) return true;
  }
  const std::optional<double> parsed = ParseFieldSlowPath(TrimWhitespace(field));
  value = parsed.value_or(0);
  return parsed.has_value();
}

// Hot path: inlining the parser makes it much faster.
[[gnu::flatten]] std::size_t NumberParser::ParseFields(std::span<const std::string_view> fields,
                                                       std::span<const std::size_t> columns,
                                                       std::span<double> values) {
  std::size_t parsed_count = 0;
  while (parsed_count < columns.size() &&
         ParseField(fields[columns[parsed_count]], values[parsed_count])) {
    ++parsed_count;
  }
  return parsed_count;
}

[[gnu::noinline]] std::optional<double> NumberParser::ParseFieldSlowPath(std::string_view field) {
  if (IsMissing(field, missing_tokens_)) return std::numeric_limits<double>::quiet_NaN();
  if (const auto boolean = ParseBoolean(field)) return boolean;
  if (decimal_mark_ == 0) decimal_mark_ = InferDecimalMark(field);
  if (decimal_mark_ != 0) return ParseNumber(field, decimal_mark_);
  if (point_is_ambiguous_ && field.contains('.')) return std::nullopt;
  return ParseNumber(field, '.');
}

std::string NumberParser::DescribeParseError(std::string_view field) const {
  std::string message = "expected a number, got " + QuoteExcerpt(field);
  const std::string_view stripped = StripNumberSymbols(field);
  if (IsNumber(field) && HasThousandsSeparators(stripped)) {
    return std::format(
        "{} is ambiguous; specify --decimal {} if that is a decimal mark, or save the numbers "
        "without thousands separators",
        QuoteExcerpt(field), field.contains(',') ? "comma" : "point");
  }
  if (IsNumber(field)) {
    return std::format("{}, in a table whose decimal mark is a {}", message,
                       decimal_mark_ == ',' ? "comma" : "point");
  }
  if (IsNumber(stripped) || HasThousandsSeparators(stripped)) {
    return message + "; save plain numbers, without signs such as $ or % or thousands separators";
  }
  return message;
}

}  // namespace som::client
