#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/communicator.h"
#include "core/features/row_batch.h"

namespace som {

// Detects columns that encode only which row it is or when it was recorded: counters, identifiers,
// dates and times. A model trained on such a column would flag every later row as an anomaly.
//
// Excluding a measurement would hide its anomalies, so no single property that a measurement can
// have (order, magnitude, distinct values or a name) is sufficient.
class IdColumnDetector {
 public:
  IdColumnDetector() = default;
  explicit IdColumnDetector(std::span<const std::string> column_names);

  void AddRows(const RowBatch& rows);
  // Marks `row` as the first row of a shard, where a counter may restart.
  void AddShardBoundary(std::size_t row) { shard_boundaries_.insert(row); }
  // Merges the summaries of all ranks. Collective.
  void AllReduce(const Communicator& communicator);

  // Returns "a date", "a Unix timestamp", "an elapsed time", "a row counter" or "an identifier" if
  // the rows so far classify `column` as one.
  std::optional<std::string_view> DetectIdKind(std::size_t column) const;

 private:
  enum class NameKind : std::uint8_t {
    kOther,
    kIdentifier,     // "CustomerID", "invoice_no".
    kQuantity,       // "bytes_sent", "sales_to_date".
    kDate,           // "order_date", "created_at".
    kTime,           // "time", "elapsed_s".
    kQualifiedTime,  // "pickup_time", but also "response_time".
  };

  // Statistics of a column's values, regardless of their order.
  struct ValueSummary {
    void AddValue(double value);
    void Merge(const ValueSummary& other);
    double GetRange() const { return max - min; }
    double EstimateDistinctCount() const;
    bool IsUniformlyDistributed() const;
    bool IsInUnixTimeRange() const;
    bool IsInSerialDayRange() const;

    double count = 0;
    double min = std::numeric_limits<double>::infinity();
    double max = -min;
    double mean = 0;
    double squared_deviation_sum = 0;
    bool all_integers = true;
    bool all_compact_dates = true;
    std::bitset<1024> hash_bitmap;
  };

  // Statistics of the differences between consecutive values within a shard.
  struct StepSummary {
    void AddStep(double step);
    void Merge(const StepSummary& other);
    void AddVotes(double step, double vote_count);
    // Counts the steps that are zero or oppose the majority's direction.
    double CountNonMonotonicSteps() const;
    double CountReversals() const;

    double count = 0;
    double increase_count = 0;
    double decrease_count = 0;
    double increase_sum = 0;
    double decrease_sum = 0;
    // Boyer-Moore majority vote: the candidate, and its matches minus its mismatches.
    double majority_step = 0;
    double majority_margin = 0;
    bool all_multiples_of_60 = true;
  };

  struct ColumnSummary {
    void AddValue(double value);
    void Merge(const ColumnSummary& other);
    bool MayBeId() const;
    bool IsOrdered() const;
    bool HasRegularSteps() const;
    bool IsUnixTimestamp() const;
    bool IsDate() const;
    bool IsElapsedTime() const;
    bool IsRowCounter() const;
    bool IsIdentifier() const;

    NameKind name_kind = NameKind::kOther;
    bool is_ruled_out = false;  // If set, the statistics cover only a prefix of the rows.
    std::optional<double> last_value;
    ValueSummary values;
    StepSummary steps;
  };

  static NameKind ClassifyName(std::string_view name);

  std::vector<ColumnSummary> summaries_;  // One per column.
  std::set<std::size_t> shard_boundaries_;
  std::size_t row_count_ = 0;
};

}  // namespace som
