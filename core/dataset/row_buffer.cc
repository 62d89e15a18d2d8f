#include "core/dataset/row_buffer.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/limits.h"
#include "core/features/feature_permutation.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr std::size_t kMaxExampleCount = 3;

}  // namespace

void SkippedRows::AddRow(std::string example) {
  if (++count <= kMaxExampleCount) examples.push_back(std::move(example));
}

void SkippedRows::AllReduce(const Communicator& communicator) {
  count = communicator.AllReduceCount(count);
  examples = communicator.AllGatherFlat(examples);
  examples.resize(std::min(count, kMaxExampleCount));
}

std::string SkippedRows::FormatWarning(std::string_view reason) const {
  return std::format("{} {} skipped because of {} ({}{})", count,
                     count == 1 ? "row was" : "rows were", reason, absl::StrJoin(examples, "; "),
                     count > examples.size() ? "; ..." : "");
}

std::size_t RowBuffer::size_bytes() const {
  return sizeof(float) *
         (dataset_.rows.values().size() + dataset_.weights.size() + dataset_.labels.size());
}

void RowBuffer::ReserveRows(std::size_t row_count, std::size_t column_count) {
  dataset_.rows.Reshape(committed_row_count_ + row_count, column_count);
}

void RowBuffer::CommitRows(const RowBatch& source, std::size_t first_row, std::size_t row_count) {
  if (!source.weights.empty() || !dataset_.weights.empty()) {
    dataset_.weights.resize(committed_row_count_, 1);
    for (std::size_t row = first_row; row < first_row + row_count; ++row) {
      dataset_.weights.push_back(static_cast<float>(source.weight(row)));
    }
  }
  if (!source.labels.empty() || !dataset_.labels.empty()) {
    dataset_.labels.resize(committed_row_count_, kNoLabel);
    for (std::size_t row = first_row; row < first_row + row_count; ++row) {
      dataset_.labels.push_back(source.labels.empty() ? kNoLabel : InternLabel(source.labels[row]));
    }
  }
  committed_row_count_ += row_count;
}

absl::Status RowBuffer::ShrinkToFit() {
  dataset_.rows.Reshape(committed_row_count_, dataset_.rows.width());
  if (dataset_.label_names.size() <= kMaxLabels) return absl::OkStatus();
  return InvalidArgumentErrorf(
      "there are more than {} distinct labels; a label must identify a class, not a row",
      kMaxLabels);
}

void RowBuffer::SynchronizeLabels(const Communicator& communicator) {
  const std::vector<std::string> local_names = std::exchange(dataset_.label_names, {});
  label_index_by_name_.clear();
  for (const std::string& name : communicator.AllGatherFlat(local_names)) InternLabel(name);
  std::vector<std::int32_t> global_indices(local_names.size());
  std::ranges::transform(local_names, global_indices.begin(),
                         [&](const auto& name) { return InternLabel(name); });
  for (std::int32_t& label : dataset_.labels) {
    if (label != kNoLabel) label = global_indices[label];
  }
}

std::int32_t RowBuffer::InternLabel(std::string_view name) {
  if (name.empty() || dataset_.label_names.size() > kMaxLabels) return kNoLabel;
  const auto [entry, inserted] =
      label_index_by_name_.try_emplace(absl::string_view(name.data(), name.size()),
                                       static_cast<std::int32_t>(label_index_by_name_.size()));
  if (inserted) dataset_.label_names.emplace_back(name);
  return entry->second;
}

void ProjectColumns(std::span<const std::size_t> column_indices, std::size_t indicator_count,
                    Dataset& dataset) {
  const std::vector<std::size_t> dimensions =
      ExtendToDimensions(column_indices, column_indices.size() + indicator_count);
  PermuteFeatures(dimensions, dataset.rows);
  PermuteFeatures(dimensions, dataset.scaler);
  PermuteFeatures(column_indices, dataset.feature_weights);
}

void FilterRows(absl::FunctionRef<bool(std::span<float>)> predicate, Dataset& dataset) {
  std::size_t retained_count = 0;
  for (std::size_t row = 0; row < dataset.rows.row_count(); ++row) {
    if (!predicate(dataset.rows[row])) continue;
    if (retained_count < row) {
      std::ranges::copy(dataset.rows[row], dataset.rows[retained_count].begin());
      if (!dataset.weights.empty()) dataset.weights[retained_count] = dataset.weights[row];
      if (!dataset.labels.empty()) dataset.labels[retained_count] = dataset.labels[row];
    }
    ++retained_count;
  }
  dataset.rows.Reshape(retained_count, dataset.rows.width());
  if (!dataset.weights.empty()) dataset.weights.resize(retained_count);
  if (!dataset.labels.empty()) dataset.labels.resize(retained_count);
}

}  // namespace som
