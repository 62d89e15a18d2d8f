#include "core/dataset/id_column_detector.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/communicator.h"
#include "core/base/random.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {
namespace {

constexpr std::size_t kIdTestRowCount = 400;
constexpr std::string_view kNotAnId = "not an ID";

std::vector<double> GenerateColumn(const std::function<double(double)>& compute_value) {
  std::vector<double> values = MakeArithmeticSequence(kIdTestRowCount, 0, 1);
  std::ranges::transform(values, values.begin(), compute_value);
  return values;
}

std::vector<double> MakeUniformIntegers(double first, std::size_t range) {
  Random random(1);
  return GenerateColumn(
      [&](double) { return first + static_cast<double>(random.NextIndex(range)); });
}

std::vector<double> MakeNormalIntegers(double mean, double standard_deviation) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal(mean, standard_deviation);
  return GenerateColumn([&](double) { return std::round(normal(random)); });
}

std::vector<double> SortColumn(std::vector<double> values) {
  std::ranges::sort(values);
  return values;
}

std::vector<double> ShuffleColumn(std::vector<double> values) {
  std::ranges::shuffle(values, std::mt19937_64(1));
  return values;
}

// A communicator for rank 1 of 2. Rank 0 is the previous caller of AllGather.
class ReplayCommunicator final : public Communicator {
 public:
  std::size_t size() const override { return 2; }
  std::size_t rank() const override { return 1; }
  void AllReduceSum(std::span<float>) const override { ADD_FAILURE(); }
  void AllReduceSum(std::span<double>) const override { ADD_FAILURE(); }

 private:
  std::vector<std::vector<std::byte>> AllGatherBytes(
      std::span<const std::byte> local) const override {
    gathered_.emplace_back(local.begin(), local.end());
    return gathered_;
  }

  mutable std::vector<std::vector<std::byte>> gathered_;
};

// Returns the kind of a column. Checks that single-row batches and two ranks give the same result.
std::string_view DetectColumnKind(const std::string& name, std::span<const double> values) {
  const RowBatch rows{.values = values, .width = 1};
  const IdColumnDetector empty_detector(std::span(&name, 1));
  IdColumnDetector detector = empty_detector;
  detector.AddRows(rows);

  IdColumnDetector row_detector = empty_detector;
  for (std::size_t row = 0; row < rows.size(); ++row) row_detector.AddRows(rows.Slice(row, 1));
  EXPECT_EQ(row_detector.DetectIdKind(0), detector.DetectIdKind(0)) << name;

  const ReplayCommunicator communicator;
  IdColumnDetector rank_detector;
  for (const RowBatch& shard : {rows.Slice(0, rows.size() / 3), rows.Slice(rows.size() / 3)}) {
    rank_detector = empty_detector;
    rank_detector.AddRows(shard);
    rank_detector.AllReduce(communicator);
  }
  EXPECT_EQ(rank_detector.DetectIdKind(0), detector.DetectIdKind(0)) << name;
  return detector.DetectIdKind(0).value_or(kNotAnId);
}

TEST(IdColumnDetectorTest, DetectsIrregularCountersAndTimestamps) {
  std::vector<std::vector<double>> columns = {
      MakeArithmeticSequence(400, 1.7e9, -60), MakeArithmeticSequence(400, 400, -1),
      MakeArithmeticSequence(400, 1.7e9, 60), MakeArithmeticSequence(400, 0, 1),
      MakeArithmeticSequence(400, 0, 5)};
  for (std::size_t row = 0; row < 400; row += 10) {
    columns[2][row] -= 100;
    columns[3][row] = kNaN;
    columns[4][row] += 3;
  }
  for (const auto& id_values : columns) {
    EXPECT_EQ(
        TrainModelOrDie(AppendColumn(MakeRandomTable(9, 400, 2), "id", id_values)).cells.width(),
        2);
  }
}

TEST(IdColumnDetectorTest, IgnoresSortedMeasurementAndShortCounter) {
  std::vector<double> sorted = MakeRandomTable(10, 100, 1, 0, 30).values;
  std::ranges::sort(sorted);
  EXPECT_EQ(TrainModelOrDie(AppendColumn(MakeRandomTable(11, 100, 1), "x", sorted))
                .schema.features.size(),
            2);
  for (double& value : sorted) value = std::round(value);
  EXPECT_EQ(TrainModelOrDie(AppendColumn(MakeRandomTable(11, 100, 1), "x", sorted))
                .schema.features.size(),
            2);
  EXPECT_EQ(TrainModelOrDie(
                AppendColumn(MakeRandomTable(11, 19, 1), "x", MakeArithmeticSequence(19, 0, 1)))
                .cells.width(),
            2);
}

TEST(IdColumnDetectorTest, DetectsRegularStepsUnderAnyName) {
  for (const auto& values : {
           MakeArithmeticSequence(400, 0, 1000),
           MakeArithmeticSequence(30, 5000, -1000),
           MakeArithmeticSequence(400, 0, 0.1),
           GenerateColumn([](double row) { return row < 200 ? row : row - 1; }),
           GenerateColumn([](double row) { return 45'000 + std::round(row / 1440 * 1e5) / 1e5; }),
           GenerateColumn([](double row) { return 45'000 + row + 2 * std::floor(row / 5); }),
       }) {
    EXPECT_EQ(DetectColumnKind("x", values), "a row counter") << values[1];
  }
}

TEST(IdColumnDetectorTest, DetectsFilteredCounterWithOneRepeat) {
  Random random(1);
  std::vector<double> values = GenerateColumn(
      [&](double row) { return 4 * row + static_cast<double>(random.NextIndex(4)); });
  values[100] = values[99];
  EXPECT_EQ(DetectColumnKind("x", values), "a row counter");
}

TEST(IdColumnDetectorTest, CounterMayRestartOnlyAtShardBoundary) {
  const std::vector<double> values = GenerateColumn([](double row) { return std::fmod(row, 100); });
  EXPECT_EQ(DetectColumnKind("x", values), kNotAnId);

  IdColumnDetector detector(std::vector<std::string>{"x"});
  for (const std::size_t row : {100, 200, 300}) detector.AddShardBoundary(row);
  detector.AddRows({.values = values, .width = 1});
  EXPECT_EQ(detector.DetectIdKind(0), "a row counter");
}

TEST(IdColumnDetectorTest, DetectsCompactDatesByCalendarStructure) {
  std::vector<double> dates = ShuffleColumn(GenerateColumn(
      [](double row) { return 20'240'101 + 100 * std::fmod(row, 12) + std::fmod(row, 29); }));
  EXPECT_EQ(DetectColumnKind("x", dates), "a date");
  for (double& date : dates) date = date * 1e6 + 235'959;
  EXPECT_EQ(DetectColumnKind("x", dates), "a date");
  dates.back() = 20'240'230'235'959;
  EXPECT_EQ(DetectColumnKind("x", dates), kNotAnId);
}

TEST(IdColumnDetectorTest, IrregularSerialDaysRequireDateName) {
  const std::vector<double> days = MakeUniformIntegers(45'000, 365);
  for (const auto& values : {days, SortColumn(days)}) {
    for (const char* name : {"Date", "orderDate", "date_of_sale", "created_at", "day"}) {
      EXPECT_EQ(DetectColumnKind(name, values), "a date") << name;
    }
    for (const char* name : {"x", "", "update", "sales_to_date", "visits_per_day", "run_time"}) {
      EXPECT_EQ(DetectColumnKind(name, values), kNotAnId) << name;
    }
  }
}

TEST(IdColumnDetectorTest, IrregularUnixTimesRequireNameOrderOrWholeMinutes) {
  const std::vector<double> times = MakeUniformIntegers(1.7e9, 10'000'000);
  for (const char* name : {"timestamp", "ts", "pickup_time", "created"}) {
    EXPECT_EQ(DetectColumnKind(name, times), "a Unix timestamp") << name;
  }
  EXPECT_EQ(DetectColumnKind("x", SortColumn(times)), "a Unix timestamp");
  EXPECT_EQ(DetectColumnKind("x", ShuffleColumn(MakeArithmeticSequence(400, 1.7e9, 300))),
            "a Unix timestamp");
  EXPECT_EQ(DetectColumnKind("x", times), kNotAnId);
  EXPECT_EQ(DetectColumnKind("bytes_sent", SortColumn(times)), kNotAnId);
}

TEST(IdColumnDetectorTest, IrregularElapsedTimeRequiresNameOrderAndEvenSpread) {
  const std::vector<double> seconds = MakeUniformIntegers(0, 3600);
  for (const char* name : {"Time", "elapsed_s", "Elapsed time (ms)"}) {
    EXPECT_EQ(DetectColumnKind(name, SortColumn(seconds)), "an elapsed time") << name;
    EXPECT_EQ(DetectColumnKind(name, seconds), kNotAnId) << name;
    EXPECT_EQ(DetectColumnKind(name, SortColumn(MakeNormalIntegers(3600, 600))), kNotAnId) << name;
  }
  EXPECT_EQ(DetectColumnKind("response_time", SortColumn(seconds)), kNotAnId);
}

TEST(IdColumnDetectorTest, ShuffledIdentifierRequiresNameAndDistinctIntegers) {
  const std::vector<double> ids = MakeUniformIntegers(40'000'000, 300'000);
  for (const char* name : {"CustomerID", "id", "user_id", "InvoiceNo"}) {
    EXPECT_EQ(DetectColumnKind(name, ids), "an identifier") << name;
  }
  for (const char* name : {"x", "malic_acid", "price_index", "reynolds_number"}) {
    EXPECT_EQ(DetectColumnKind(name, ids), kNotAnId) << name;
  }
  EXPECT_EQ(DetectColumnKind("id", ShuffleColumn(MakeArithmeticSequence(20'000, 1, 1))),
            "an identifier");
  EXPECT_EQ(DetectColumnKind("store_id", MakeUniformIntegers(1, 50)), kNotAnId);
  EXPECT_EQ(DetectColumnKind("Id", MakeRandomTable(1, 400, 1).values), kNotAnId);
}

TEST(IdColumnDetectorTest, IgnoresMeasurementsInAnyOrder) {
  for (const auto& values : {
           MakeNormalIntegers(1.7e9, 1e7),
           MakeNormalIntegers(45'000, 2000),
           MakeNormalIntegers(20'240'115, 1000),
           MakeUniformIntegers(0, 400),
           MakeArithmeticSequence(400, 1.7e9, 0),
           GenerateColumn([](double row) { return 1.2e9 + 6e8 * std::fmod(row, 3); }),
           GenerateColumn([](double row) { return std::fmod(row, 24); }),
           GenerateColumn([](double row) { return 20 + 80 * std::exp(-row / 200); }),
       }) {
    for (const auto& ordered_values : {values, SortColumn(values), ShuffleColumn(values)}) {
      EXPECT_EQ(DetectColumnKind("x", ordered_values), kNotAnId) << values[0];
    }
  }
}

TEST(IdColumnDetectorTest, IgnoresRowsAfterColumnIsRuledOut) {
  std::vector<double> values = MakeUniformIntegers(0, 100);
  values.append_range(MakeArithmeticSequence(100'000, 100, 1));
  EXPECT_EQ(DetectColumnKind("x", values), kNotAnId);
}

}  // namespace
}  // namespace som
