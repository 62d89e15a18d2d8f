#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "core/model/model.h"
#include "tests/core/test_models.h"

namespace som {

inline std::size_t CountOccurrences(const std::string& text, const char* substring) {
  return std::vector<std::string>(absl::StrSplit(text, substring)).size() - 1;
}

// Adjacent cells are uncorrelated, which is the worst case for output size.
inline Model MakeRandomCodebookModel(const Grid& grid, std::size_t feature_count = 1) {
  std::mt19937 random;
  std::vector<float> values(grid.cell_count() * feature_count);
  for (float& value : values) value = std::uniform_real_distribution<float>()(random);
  return MakeModelFromCells(grid, values);
}

// Returns a model with the categorical feature "f0", and one cell for each of the sorted
// `categories`, followed by one for all other values.
inline Model MakeOneCellPerCategoryModel(const std::vector<std::string>& categories) {
  const std::size_t cell_count = categories.size() + 1;
  Model model = MakeModelFromCells({.width = static_cast<int>(cell_count)},
                                   std::vector<float>(cell_count * cell_count));
  for (std::size_t cell = 0; cell < cell_count; ++cell) {
    model.cells[cell][(cell + 1) % cell_count] = 1;
  }
  model.schema = {
      .features = {"f0"},
      .encodings = {{.is_categorical = true, .categories = categories, .first_indicator = 1}}};
  return model;
}

inline void AssignLabelsRoundRobin(Model& model, const std::vector<std::string>& names) {
  model.labels.names = names;
  for (std::size_t cell = 0; cell < model.grid.cell_count(); ++cell) {
    model.labels.majority_labels.push_back(cell % names.size());
    model.labels.majority_fractions.push_back(1);
  }
}

}  // namespace som
