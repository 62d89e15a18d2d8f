#include "client/table/header_tracker.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <utility>

#include "client/table/buffered_reader.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som::client {
namespace {

constexpr std::size_t kAbsentField = SIZE_MAX;

}  // namespace

HeaderTracker::HeaderTracker(const Table& table, std::string first_header_text,
                             std::vector<std::string> model_features)
    : table_(&table),
      first_header_text_(std::move(first_header_text)),
      model_features_(std::move(model_features)) {}

absl::StatusOr<bool> HeaderTracker::ReadHeader(const Record& record,
                                               const ColumnSelection& selection) {
  if (!first_header_text_.empty() && StripByteOrderMark(record.text) == first_header_text_) {
    field_indices_.clear();
    return true;
  }
  const auto fields = record.fields | std::views::transform(StripByteOrderMark);
  const auto feature_names =
      std::views::iota(0UZ, selection.features.size()) |
      std::views::transform([&](std::size_t index) { return GetFeatureName(selection, index); });
  // Without numeric features any record is a valid row, so only the exact names are a header.
  const auto has_exact_field = [&](std::string_view name) {
    return std::ranges::contains(fields, name);
  };
  if (selection.text_features.size() == selection.features.size() &&
      !std::ranges::all_of(feature_names, has_exact_field)) {
    return false;
  }
  ColumnIndex index;
  for (const std::string_view field : fields) index.AddColumn(field);
  const auto has_field = [&](std::string_view name) { return index.HasColumn(name); };
  if (2 * std::ranges::count_if(feature_names, has_field) <= std::ssize(selection.features)) {
    return false;
  }
  SOM_RETURN_IF_ERROR(AdoptHeader(record, index, selection));
  return true;
}

const Record& HeaderTracker::ReorderFields(const Record& record) {
  reordered_record_.line_number = record.line_number;
  reordered_record_.fields.clear();
  for (const std::size_t index : field_indices_) {
    reordered_record_.fields.push_back(index < record.fields.size() ? record.fields[index] : "");
  }
  return reordered_record_;
}

std::string_view HeaderTracker::GetFeatureName(const ColumnSelection& selection,
                                               std::size_t index) const {
  if (!table_->has_header() && !model_features_.empty()) return model_features_[index];
  return table_->columns()[selection.features[index]].name;
}

absl::Status HeaderTracker::AdoptHeader(const Record& header, const ColumnIndex& fields,
                                        const ColumnSelection& selection) {
  field_count_ = header.GetTrimmedFieldCount();
  field_indices_.clear();
  for (const Column& column : table_->columns()) {
    const auto matches = fields.FindColumns(column.name);
    // A column without a name, such as f0, is identified by its position.
    const std::size_t fallback_index = table_->has_header() ? kAbsentField : field_indices_.size();
    field_indices_.push_back(matches.empty() ? fallback_index : matches.front());
  }
  for (std::size_t i = 0; i < selection.features.size(); ++i) {
    const std::string_view name = GetFeatureName(selection, i);
    const auto matches = fields.FindColumns(name);
    if (matches.size() != 1) {
      return InvalidArgumentErrorf("line {} is a header with {} column {}", header.line_number,
                                   matches.empty() ? "no" : "more than one", QuoteExcerpt(name));
    }
    field_indices_[selection.features[i]] = matches.front();
  }
  return absl::OkStatus();
}

}  // namespace som::client
