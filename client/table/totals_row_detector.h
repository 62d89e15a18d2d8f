#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace som::client {

// Detects a spreadsheet's totals row, which would otherwise be read as an extreme outlier.
class TotalsRowDetector {
 public:
  enum class Match {
    kNone,
    kUnlabeled,  // Significant only for the last row of a table.
    kLabeled,
  };

  // Compares `row` with the column sums of the preceding rows, then adds it to the sums.
  Match AddRow(std::string_view first_field, std::span<const double> row);

 private:
  struct ColumnSums {
    double sum = 0;
    double sum_of_squares = 0;
    double last_value = 0;
  };

  Match MatchRow(std::string_view first_field, std::span<const double> row) const;

  std::vector<ColumnSums> column_sums_;
};

}  // namespace som::client
