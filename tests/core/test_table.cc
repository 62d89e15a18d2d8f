#include "tests/core/test_table.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <fstream>
#include <memory>
#include <random>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/matrix.h"

namespace som {

Table& Table::Append(const Table& other) {
  values.append_range(other.values);
  return *this;
}

Table ToTable(const Matrix& matrix) {
  return {.width = matrix.width(), .values = {std::from_range, matrix.values()}};
}

Matrix ToMatrix(const Table& table) {
  return {table.width, std::vector<float>(std::from_range, table.values)};
}

Table LoadTestTable(const std::string& file_name) {
  std::ifstream file(SOMD_TESTS_DIRECTORY "/testdata/" + file_name);
  Table table;
  for (std::string line; std::getline(file, line);) {
    const bool is_header = table.columns.empty();
    for (const auto field : std::views::split(line, ',')) {
      if (is_header) {
        table.columns.emplace_back(std::from_range, field);
      } else {
        table.values.push_back(std::stod(std::string(std::from_range, field)));
      }
    }
  }
  table.width = table.columns.size();
  return table;
}

Table MakeRandomTable(std::uint64_t seed, std::size_t row_count, std::size_t width,
                      std::size_t rank, double noise) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  Table table{.width = width, .values = std::vector<double>(row_count * width)};
  for (double& value : table.values) value = noise * normal(engine);
  std::vector<double> axis(width);
  for (std::size_t i = 0; i < rank; ++i) {
    for (double& value : axis) value = normal(engine);
    for (std::size_t row = 0; row < row_count; ++row) {
      const double coordinate = normal(engine);
      for (std::size_t j = 0; j < width; ++j) table[row][j] += coordinate * axis[j];
    }
  }
  return table;
}

Table RepeatRow(const std::vector<double>& row, std::size_t row_count) {
  Table table{.width = row.size()};
  for (std::size_t i = 0; i < row_count; ++i) table.values.append_range(row);
  return table;
}

std::vector<double> MakeArithmeticSequence(std::size_t count, double first, double step) {
  std::vector<double> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = first + step * static_cast<double>(i);
  return values;
}

Table AddMissingValues(Table table, double fraction) {
  std::mt19937_64 engine(table.values.size());
  std::bernoulli_distribution missing(fraction);
  for (std::size_t i = 0; i < table.values.size(); ++i) {
    if (i % table.width != 0 && missing(engine)) table.values[i] = kNaN;
  }
  return table;
}

Table AppendColumn(const Table& table, const std::string& name, std::span<const double> values) {
  Table result{.width = table.width + 1,
               .columns = table.columns,
               .text_columns = table.text_columns,
               .text_storage = table.text_storage};
  while (result.columns.size() < table.width) {
    result.columns.push_back(std::format("f{}", result.columns.size()));
  }
  result.columns.push_back(name);
  for (std::size_t row = 0; row < (table.width > 0 ? table.row_count() : values.size()); ++row) {
    if (table.width > 0) result.values.append_range(table[row]);
    result.values.push_back(values[row]);
  }
  return result;
}

Table AppendTextColumn(const Table& table, const std::string& name,
                       std::vector<std::string> values) {
  Table result = AppendColumn(table, name, std::vector(values.size(), kNaN));
  const auto strings = std::make_shared<std::vector<std::string>>(std::move(values));
  const auto views = std::make_shared<std::vector<std::string_view>>(std::from_range, *strings);
  result.text_columns.push_back({.column = table.width, .values = *views});
  result.text_storage.insert(result.text_storage.end(), {strings, views});
  return result;
}

RowTransform MakeShiftTransform(double offset) {
  return [offset](std::size_t, std::span<double> row) { row[0] += offset; };
}

Table RowGenerator::GenerateRows(std::size_t row_count, const RowTransform& transform) {
  Table table{.width = previous_row_.size(),
              .values = std::vector<double>(row_count * previous_row_.size())};
  for (std::size_t row = 0; row < row_count; ++row, ++generated_row_count_) {
    const double coefficient = generated_row_count_ == 0 ? 0 : autocorrelation_;
    const double noise_scale = std::sqrt(1 - coefficient * coefficient);
    for (double& value : previous_row_) {
      value = coefficient * value + noise_scale * normal_(random_);
    }
    std::ranges::copy(previous_row_, table[row].begin());
    if (transform) transform(generated_row_count_, table[row]);
  }
  return table;
}

}  // namespace som
