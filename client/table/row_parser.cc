#include "client/table/row_parser.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <limits>
#include <ranges>
#include <utility>
#include <variant>

#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

constexpr double kMissingNumber = std::numeric_limits<double>::quiet_NaN();

// pandas writes the integer label 1 as "1.0" if its column has a missing value.
std::string_view StripZeroFraction(std::string_view label) {
  if (!label.ends_with(".0") && !label.ends_with(",0")) return label;
  const std::string_view integer_part = label.substr(0, label.size() - 2);
  const std::string_view digits = integer_part.substr(integer_part.starts_with('-') ? 1 : 0);
  return !digits.empty() && digits.find_first_not_of("0123456789") == std::string_view::npos
             ? integer_part
             : label;
}

}  // namespace

RowParser::RowParser(std::span<const Column> columns, NumberParser number_parser)
    : columns_(columns), number_parser_(std::move(number_parser)) {}

void RowParser::BeginBatch(const ColumnSelection& selection, std::size_t max_rows,
                           TableBatch& batch) {
  selection_ = &selection;
  batch = {};
  std::get<std::vector<double>>(batch.values).reserve(max_rows * selection.features.size());
  numeric_columns_.clear();
  for (std::size_t i = 0; i < selection.features.size(); ++i) {
    if (std::ranges::binary_search(selection.text_features, i)) {
      batch.text_features.push_back({.feature_index = i});
    } else {
      numeric_columns_.push_back(selection.features[i]);
    }
  }
  numbers_.resize(numeric_columns_.size());
  text_column_stats_.resize(selection.inferred_text_columns.size());
}

absl::Status RowParser::ParseNumbers(const Record& record) {
  const std::size_t parsed_count =
      number_parser_.ParseFields(record.fields, numeric_columns_, numbers_);
  if (parsed_count == numbers_.size()) return absl::OkStatus();
  const std::size_t column = numeric_columns_[parsed_count];
  return absl::InvalidArgumentError(
      FormatFieldError(record, column, number_parser_.DescribeParseError(record.fields[column])));
}

absl::Status RowParser::ParseOtherFields(const Record& record) {
  for (const std::size_t feature_index : selection_->text_features) {
    const std::size_t column = selection_->features[feature_index];
    if (IsUtf8(record.fields[column])) continue;
    return absl::InvalidArgumentError(
        FormatFieldError(record, column, FormatInvalidUtf8Error(record.fields[column])));
  }
  if (selection_->weight) SOM_RETURN_IF_ERROR(ParseWeight(record, *selection_->weight));
  if (selection_->label) SOM_RETURN_IF_ERROR(ParseLabel(record, *selection_->label));
  CountInferredTextFields(record);
  return absl::OkStatus();
}

void RowParser::AppendRow(const Record& record, TableBatch& batch) const {
  auto& values = std::get<std::vector<double>>(batch.values);
  const std::size_t row_offset = values.size();
  std::span<const double> remaining_numbers = numbers_;
  for (auto& [feature_index, texts] : batch.text_features) {
    const std::size_t preceding_count = row_offset + feature_index - values.size();
    values.append_range(remaining_numbers.first(preceding_count));
    remaining_numbers = remaining_numbers.subspan(preceding_count);
    values.push_back(kMissingNumber);
    // No default missing-value tokens: "NA" is Namibia, as it is for a gRPC caller.
    const std::string_view field = record.fields[selection_->features[feature_index]];
    texts.emplace_back(IsMissingToken(field) ? std::string_view() : field);
  }
  values.append_range(remaining_numbers);
  if (selection_->weight) batch.weights.push_back(weight_);
  if (selection_->label) batch.labels.emplace_back(label_);
  AppendPassthroughFields(record, batch);
  ++batch.row_count;
}

absl::Status RowParser::AppendInvalidRow(const Record& record, const absl::Status& error,
                                         TableBatch& batch) const {
  if (!selection_->allow_invalid_rows) return error;
  auto& values = std::get<std::vector<double>>(batch.values);
  values.resize(values.size() + selection_->features.size(), kMissingNumber);
  for (TextFeatureValues& text_feature : batch.text_features) text_feature.values.emplace_back();
  if (selection_->weight) batch.weights.push_back(1);
  if (selection_->label) batch.labels.emplace_back();
  AppendPassthroughFields(record, batch);
  batch.invalid_rows.push_back({.row_index = batch.row_count++, .message = GetMessage(error)});
  return absl::OkStatus();
}

absl::Status RowParser::ValidateInferredTextColumns() const {
  for (const auto& [column, stats] :
       std::views::zip(selection_->inferred_text_columns, text_column_stats_)) {
    if (!stats.counts.IsMostlyNumeric()) continue;
    return InvalidArgumentErrorf(
        "{} (the column is mostly numeric; specify --categorical or --ignore)",
        stats.first_text_error.empty()
            ? std::format("column {}: expected text", QuoteExcerpt(columns_[column].name))
            : stats.first_text_error);
  }
  return absl::OkStatus();
}

bool RowParser::IsMissingToken(std::string_view field) const {
  return std::ranges::contains(number_parser_.missing_tokens(), field);
}

absl::Status RowParser::ParseWeight(const Record& record, std::size_t column) {
  const std::string_view field = record.fields[column];
  if (number_parser_.ParseField(field, weight_) && std::isfinite(weight_) && weight_ >= 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      FormatFieldError(record, column, "expected a weight >= 0, got " + QuoteExcerpt(field)));
}

absl::Status RowParser::ParseLabel(const Record& record, std::size_t column) {
  const std::string_view label = TrimWhitespace(record.fields[column]);
  // Fewer missing-value tokens than for numbers: "none" and "Na" are valid class names.
  const bool is_missing = label == "NA" || label == "NaN" || IsMissingToken(label);
  label_ = is_missing ? std::string_view() : StripZeroFraction(label);
  if (IsUtf8(label_)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      FormatFieldError(record, column, FormatInvalidUtf8Error(label)));
}

void RowParser::CountInferredTextFields(const Record& record) {
  for (const auto& [column, stats] :
       std::views::zip(selection_->inferred_text_columns, text_column_stats_)) {
    const FieldKind kind = GetFieldKind(record.fields[column]);
    stats.counts.CountField(kind);
    if (kind == FieldKind::kText && stats.first_text_error.empty()) {
      stats.first_text_error = FormatFieldError(
          record, column, number_parser_.DescribeParseError(record.fields[column]));
    }
  }
}

void RowParser::AppendPassthroughFields(const Record& record, TableBatch& batch) const {
  for (const std::size_t column : selection_->passthrough) {
    batch.passthrough_fields.emplace_back(column < record.fields.size() ? record.fields[column]
                                                                        : "");
  }
}

std::string RowParser::FormatFieldError(const Record& record, std::size_t column,
                                        std::string_view message) const {
  return std::format("line {}, column {}: {}", record.line_number,
                     QuoteExcerpt(columns_[column].name), message);
}

}  // namespace som::client
