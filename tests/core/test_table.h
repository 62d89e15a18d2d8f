#pragma once

// Test data, and seeded generators of it.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/matrix.h"
#include "core/features/row_batch.h"

namespace som {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Owns the data of a RowBatch: rows in original units, where NaN is a missing value.
struct Table {
  std::size_t width = 1;
  std::vector<double> values;
  std::vector<std::string> columns;
  std::vector<double> weights;
  std::vector<std::string_view> labels;
  // Set by AppendTextColumn. The text is immutable, so copies of the table share it.
  std::vector<TextColumn> text_columns;
  std::vector<std::shared_ptr<const void>> text_storage;

  std::size_t row_count() const { return values.size() / width; }
  std::span<double> operator[](std::size_t row) { return {&values[row * width], width}; }
  std::span<const double> operator[](std::size_t row) const {
    return {&values[row * width], width};
  }
  RowBatch ToRowBatch() const { return {values, width, columns, weights, labels, text_columns}; }
  // Appends the values of `other`, but not its weights, labels or text.
  Table& Append(const Table& other);
};

Table ToTable(const Matrix& matrix);
Matrix ToMatrix(const Table& table);
// Reads a numeric CSV file with a header from tests/testdata.
Table LoadTestTable(const std::string& file_name);

// Returns points of a random subspace of dimension `rank`, plus Gaussian noise with standard
// deviation `noise`.
Table MakeRandomTable(std::uint64_t seed, std::size_t row_count, std::size_t width,
                      std::size_t rank = 0, double noise = 1);
Table RepeatRow(const std::vector<double>& row, std::size_t row_count);
std::vector<double> MakeArithmeticSequence(std::size_t count, double first, double step);

// Replaces about `fraction` of the values with NaN, except in the first column.
Table AddMissingValues(Table table, double fraction);
Table AppendColumn(const Table& table, const std::string& name, std::span<const double> values);
// `table` may have width 0.
Table AppendTextColumn(const Table& table, const std::string& name,
                       std::vector<std::string> values);

// Modifies a generated row in place, given its index in the stream.
using RowTransform = std::function<void(std::size_t, std::span<double>)>;

// Returns a transform that adds `offset` to feature 0.
RowTransform MakeShiftTransform(double offset);

// An unbounded, seeded stream of Gaussian rows with mean 0 and standard deviation 1.
class RowGenerator {
 public:
  // Each feature is an AR(1) process with coefficient `autocorrelation`.
  RowGenerator(std::size_t width, std::uint64_t seed, double autocorrelation = 0)
      : random_(seed), autocorrelation_(autocorrelation), previous_row_(width) {}

  // If set, `transform` is applied to each row.
  Table GenerateRows(std::size_t row_count, const RowTransform& transform = {});

 private:
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  double autocorrelation_;
  std::vector<double> previous_row_;
  std::size_t generated_row_count_ = 0;
};

}  // namespace som
