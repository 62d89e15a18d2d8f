#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace som::client {

// Parses all of `field` as a number with `decimal_mark`. Rejects thousands separators.
std::optional<double> ParseNumber(std::string_view field, char decimal_mark);

// Returns the decimal mark that `field` determines, or 0: "1,5" implies a comma, and "1,500" is
// ambiguous.
char InferDecimalMark(std::string_view field);

enum class FieldKind { kMissing, kNumber, kText };

// Classifies `field` by its intended type. "$1,200.50" is kNumber although it does not parse, so
// that its column causes an error instead of being excluded as text.
FieldKind ClassifyField(std::string_view field, std::span<const std::string> missing_tokens);

// Parses the numeric fields of one table, which all use the same decimal mark.
class NumberParser {
 public:
  // If `decimal_mark` is 0, the first unambiguous field determines it. Until then "1,234" is
  // rejected as ambiguous, and so is "1.234" if `point_is_ambiguous`.
  NumberParser(char decimal_mark, bool point_is_ambiguous, std::vector<std::string> missing_tokens);

  // Sets `value`, to NaN for a missing value. Returns false if `field` is not a number.
  bool ParseField(std::string_view field, double& value);
  // Parses `fields[columns[i]]` into `values[i]`. Returns the number of fields parsed before the
  // first failure.
  std::size_t ParseFields(std::span<const std::string_view> fields,
                          std::span<const std::size_t> columns, std::span<double> values);

  // Returns the error message for a `field` that ParseField rejected.
  std::string DescribeParseError(std::string_view field) const;

  std::span<const std::string> missing_tokens() const { return missing_tokens_; }

 private:
  std::optional<double> ParseFieldSlowPath(std::string_view field);

  char decimal_mark_;
  bool point_is_ambiguous_;
  std::vector<std::string> missing_tokens_;
};

}  // namespace som::client
