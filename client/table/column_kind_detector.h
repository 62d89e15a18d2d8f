#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "client/table/number_parser.h"
#include "client/table/table.h"

namespace som::client {

// Counts numeric and text fields, as classified by ClassifyField.
struct FieldKindCounts {
  std::size_t number_count = 0;
  std::size_t text_count = 0;

  void CountField(FieldKind kind) {
    number_count += kind == FieldKind::kNumber ? 1 : 0;
    text_count += kind == FieldKind::kText ? 1 : 0;
  }
  bool IsMostlyNumeric() const { return number_count > 0 && number_count >= text_count; }
};

// Infers from its fields whether a column contains numbers, dates or other text.
class ColumnKindDetector {
 public:
  void AddField(std::string_view field, FieldKind kind);
  Column::Kind InferKind() const;

 private:
  FieldKindCounts counts_;
  std::vector<std::string> text_values_;  // The first two distinct kText fields.
};

}  // namespace som::client
