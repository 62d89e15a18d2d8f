#include "core/dataset/id_column_detector.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/random.h"

namespace som {
namespace {

constexpr double kMinIdValueCount = 20;

// Returns the lowercase words of `name`: "CustomerID" and "customer_id2" give {"customer", "id"}.
std::vector<std::string> SplitNameIntoWords(std::string_view name) {
  std::string text;
  for (char previous = ' '; const char character : name) {
    if (absl::ascii_islower(previous) && absl::ascii_isupper(character)) text += ' ';
    const bool is_letter = absl::ascii_isalpha(character) || !absl::ascii_isascii(character);
    text += is_letter ? absl::ascii_tolower(character) : ' ';
    previous = character;
  }
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

auto MakeWordMatcher(std::initializer_list<std::string_view> words) {
  return [candidates = std::vector(words)](std::string_view word) {
    return std::ranges::contains(candidates, word);
  };
}

// Accepts YYYYMMDD in the years 1900 to 2099, optionally followed by hh, hhmm or hhmmss.
bool IsCompactDate(double value) {
  if (value < 1e7 || value >= 1e14 || value != std::floor(value)) return false;
  auto digits = static_cast<std::uint64_t>(value);
  while (digits >= 100'000'000) digits /= 100;
  const int year = static_cast<int>(digits / 10'000);
  const std::chrono::year_month_day date(std::chrono::year(year),
                                         std::chrono::month(digits / 100 % 100),
                                         std::chrono::day(digits % 100));
  return year >= 1900 && year < 2100 && date.ok();
}

}  // namespace

IdColumnDetector::NameKind IdColumnDetector::ClassifyName(std::string_view name) {
  static const auto is_id = MakeWordMatcher({"id", "uid", "key"});
  static const auto is_number = MakeWordMatcher({"number", "num", "no", "nr", "index"});
  static const auto is_record =
      MakeWordMatcher({"row", "record", "serial", "order", "invoice", "account", "ticket"});
  static const auto is_quantity =
      MakeWordMatcher({"bytes", "size", "memory", "count", "total", "amount", "price", "cost",
                       "revenue", "duration", "latency", "per", "to"});
  static const auto is_date = MakeWordMatcher({"date", "datetime", "timestamp", "unixtime"});
  static const auto is_time = MakeWordMatcher(
      {"time", "ts", "unix", "epoch", "elapsed", "seconds", "day", "created", "updated"});
  static const auto is_unit = MakeWordMatcher({"s", "sec", "secs", "ms", "us", "ns", "utc"});

  std::vector<std::string> words = SplitNameIntoWords(name);
  std::erase_if(words, is_unit);
  if (words.empty()) return NameKind::kOther;
  if (is_id(words.back()) || (is_record(words.front()) && is_number(words.back()))) {
    return NameKind::kIdentifier;
  }
  if (std::ranges::any_of(words, is_quantity)) return NameKind::kQuantity;
  if (std::ranges::any_of(words, is_date) || (words.size() > 1 && words.back() == "at")) {
    return NameKind::kDate;
  }
  if (std::ranges::all_of(words, is_time)) return NameKind::kTime;
  return std::ranges::any_of(words, is_time) ? NameKind::kQualifiedTime : NameKind::kOther;
}

void IdColumnDetector::ValueSummary::AddValue(double value) {
  const double deviation = value - mean;
  mean += deviation / ++count;
  squared_deviation_sum += deviation * (value - mean);
  min = std::min(min, value);
  max = std::max(max, value);
  all_integers = all_integers && value == std::floor(value);
  all_compact_dates = all_compact_dates && IsCompactDate(value);
  hash_bitmap.set(Random(std::bit_cast<std::uint64_t>(value)).NextIndex(hash_bitmap.size()));
}

void IdColumnDetector::ValueSummary::Merge(const ValueSummary& other) {
  if (other.count == 0) return;
  const double deviation = other.mean - mean;
  const double other_fraction = other.count / (count + other.count);
  squared_deviation_sum +=
      other.squared_deviation_sum + deviation * deviation * count * other_fraction;
  mean += deviation * other_fraction;
  count += other.count;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  all_integers = all_integers && other.all_integers;
  all_compact_dates = all_compact_dates && other.all_compact_dates;
  hash_bitmap |= other.hash_bitmap;
}

// Linear counting. Returns infinity once the bitmap is full, at about 7,500 distinct values.
double IdColumnDetector::ValueSummary::EstimateDistinctCount() const {
  const auto bit_count = static_cast<double>(hash_bitmap.size());
  return -bit_count * std::log1p(-static_cast<double>(hash_bitmap.count()) / bit_count);
}

// Recording times are uniformly distributed, whereas a measurement has tails or is skewed. The
// range of a uniform distribution is 3.5 standard deviations.
bool IdColumnDetector::ValueSummary::IsUniformlyDistributed() const {
  return EstimateDistinctCount() >= kMinIdValueCount / 2 &&
         GetRange() <= 4 * std::sqrt(squared_deviation_sum / count) &&
         std::abs(mean - (min + max) / 2) <= GetRange() / 6;
}

// Accepts the years 2002 to 2052, in seconds, milliseconds, microseconds or nanoseconds.
bool IdColumnDetector::ValueSummary::IsInUnixTimeRange() const {
  return std::ranges::any_of(
      std::initializer_list{1.0, 1e3, 1e6, 1e9}, [&](double ticks_per_second) {
        return min >= 1.01e9 * ticks_per_second && max <= 2.6e9 * ticks_per_second;
      });
}

// Accepts the years 1970 to 2052, in a spreadsheet's days since 1900.
bool IdColumnDetector::ValueSummary::IsInSerialDayRange() const {
  return min >= 25'569 && max < 55'885;
}

void IdColumnDetector::StepSummary::AddStep(double step) {
  ++count;
  increase_count += step > 0 ? 1 : 0;
  decrease_count += step < 0 ? 1 : 0;
  (step > 0 ? increase_sum : decrease_sum) += std::abs(step);
  all_multiples_of_60 = all_multiples_of_60 && step == 60 * std::round(step / 60);
  AddVotes(step, 1);
}

void IdColumnDetector::StepSummary::Merge(const StepSummary& other) {
  count += other.count;
  increase_count += other.increase_count;
  decrease_count += other.decrease_count;
  increase_sum += other.increase_sum;
  decrease_sum += other.decrease_sum;
  all_multiples_of_60 = all_multiples_of_60 && other.all_multiples_of_60;
  AddVotes(other.majority_step, other.majority_margin);
}

void IdColumnDetector::StepSummary::AddVotes(double step, double vote_count) {
  // The tolerance covers rounded fractions and clock jitter. A step of zero never matches.
  const bool is_match = std::abs(step - majority_step) < 0.05 * std::abs(majority_step);
  majority_margin += is_match ? vote_count : -vote_count;
  if (majority_margin < 0) {
    majority_step = step;
    majority_margin = -majority_margin;
  }
}

double IdColumnDetector::StepSummary::CountNonMonotonicSteps() const {
  return count - std::max(increase_count, decrease_count);
}

double IdColumnDetector::StepSummary::CountReversals() const {
  return std::min(increase_count, decrease_count);
}

void IdColumnDetector::ColumnSummary::AddValue(double value) {
  values.AddValue(value);
  if (last_value) steps.AddStep(value - *last_value);
  last_value = value;
  is_ruled_out = !MayBeId();
}

void IdColumnDetector::ColumnSummary::Merge(const ColumnSummary& other) {
  is_ruled_out = is_ruled_out || other.is_ruled_out;
  values.Merge(other.values);
  steps.Merge(other.steps);
}

// A necessary condition for any kind, with an allowance for irregular first rows.
bool IdColumnDetector::ColumnSummary::MayBeId() const {
  const double max_irregular_count = steps.count / 4 + 32;
  const bool is_time_name = name_kind == NameKind::kDate || name_kind == NameKind::kTime;
  return steps.count - steps.majority_margin <= 2 * max_irregular_count ||
         values.all_compact_dates || values.IsInUnixTimeRange() ||
         (values.all_integers && (name_kind == NameKind::kIdentifier ||
                                  steps.CountNonMonotonicSteps() <= max_irregular_count)) ||
         (is_time_name &&
          (values.IsInSerialDayRange() || steps.CountReversals() <= max_irregular_count));
}

// Tolerates local disorder, but not the wraparound of a cyclic feature such as the hour of the day.
bool IdColumnDetector::ColumnSummary::IsOrdered() const {
  return std::min(steps.increase_sum, steps.decrease_sum) < values.GetRange() / 4;
}

// Requires three quarters of the steps to be equal. A sorted measurement has random steps.
bool IdColumnDetector::ColumnSummary::HasRegularSteps() const {
  return steps.majority_margin >= steps.count / 2;
}

bool IdColumnDetector::ColumnSummary::IsUnixTimestamp() const {
  if (!values.IsInUnixTimeRange()) return false;
  if (name_kind == NameKind::kDate || HasRegularSteps()) return true;
  if (name_kind == NameKind::kQuantity) return false;
  // Timestamps may ascend or descend, and are often slightly out of order.
  const bool has_trend = 4 * steps.CountReversals() < steps.increase_count + steps.decrease_count;
  if (name_kind == NameKind::kTime || name_kind == NameKind::kQualifiedTime) {
    return has_trend || values.IsUniformlyDistributed();
  }
  return (has_trend || steps.all_multiples_of_60) && values.IsUniformlyDistributed();
}

bool IdColumnDetector::ColumnSummary::IsDate() const {
  if (name_kind == NameKind::kDate) return values.all_compact_dates || values.IsInSerialDayRange();
  return (name_kind != NameKind::kQuantity && values.all_compact_dates && values.GetRange() > 0) ||
         (name_kind == NameKind::kTime && values.IsInSerialDayRange() &&
          values.IsUniformlyDistributed());
}

bool IdColumnDetector::ColumnSummary::IsElapsedTime() const {
  return (name_kind == NameKind::kDate || name_kind == NameKind::kTime) && IsOrdered() &&
         values.IsUniformlyDistributed();
}

bool IdColumnDetector::ColumnSummary::IsRowCounter() const {
  // A filtered counter skips values. A sorted integer measurement of the same density would have at
  // least this many duplicates.
  const double expected_duplicate_count =
      steps.count * std::min(0.5, steps.count / (2 * values.GetRange()));
  const bool lacks_duplicates =
      values.all_integers && expected_duplicate_count >= 10 * (steps.CountNonMonotonicSteps() + 1);
  return IsOrdered() && (HasRegularSteps() || lacks_duplicates);
}

// An identifier with few distinct values, such as "store_id", is a category.
bool IdColumnDetector::ColumnSummary::IsIdentifier() const {
  return name_kind == NameKind::kIdentifier && values.all_integers &&
         values.EstimateDistinctCount() >= 0.8 * std::min(values.count, 2500.0);
}

IdColumnDetector::IdColumnDetector(std::span<const std::string> column_names) {
  summaries_.reserve(column_names.size());
  for (const std::string& name : column_names) {
    summaries_.push_back({.name_kind = ClassifyName(name)});
  }
}

void IdColumnDetector::AddRows(const RowBatch& rows) {
  for (std::size_t column = 0; column < summaries_.size(); ++column) {
    ColumnSummary& summary = summaries_[column];
    auto boundary = shard_boundaries_.lower_bound(row_count_);
    for (std::size_t row = 0; !summary.is_ruled_out && row < rows.size(); ++row) {
      if (boundary != shard_boundaries_.end() && *boundary == row_count_ + row) {
        summary.last_value.reset();
        ++boundary;
      }
      if (const double value = rows.at(row, column); std::isfinite(value)) summary.AddValue(value);
    }
  }
  row_count_ += rows.size();
}

void IdColumnDetector::AllReduce(const Communicator& communicator) {
  const auto summaries_by_rank = communicator.AllGather(summaries_);
  for (ColumnSummary& summary : summaries_) summary = {.name_kind = summary.name_kind};
  for (const std::vector<ColumnSummary>& rank_summaries : summaries_by_rank) {
    for (std::size_t column = 0; column < rank_summaries.size(); ++column) {
      summaries_[column].Merge(rank_summaries[column]);
    }
  }
}

std::optional<std::string_view> IdColumnDetector::DetectIdKind(std::size_t column) const {
  const ColumnSummary& summary = summaries_[column];
  if (summary.is_ruled_out || summary.steps.count + 1 < kMinIdValueCount) return std::nullopt;
  if (summary.IsDate()) return "a date";
  if (summary.IsUnixTimestamp()) return "a Unix timestamp";
  if (summary.IsElapsedTime()) return "an elapsed time";
  if (summary.IsRowCounter()) return "a row counter";
  if (summary.IsIdentifier()) return "an identifier";
  return std::nullopt;
}

}  // namespace som
