#include "core/dataset/dataset_builder.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "core/base/limits.h"
#include "core/dataset/categorical_columns.h"
#include "core/dataset/dataset.h"
#include "core/dataset/feature_selection.h"
#include "core/dataset/fit_scaler.h"
#include "core/dataset/fit_transforms.h"
#include "core/dataset/float_converter.h"
#include "core/dataset/id_column_detector.h"
#include "core/dataset/row_buffer.h"
#include "core/features/feature_encoder.h"
#include "core/simd/vector_ops.h"
#include "core/util/status.h"

namespace som {
namespace {

bool IsMissingValue(float value) { return std::isnan(value); }

// The first rows, buffered in double precision until there are enough to choose column origins.
struct InitialRows {
  std::vector<double> values;
  std::vector<double> weights;
  std::vector<std::string> labels;

  static std::size_t ComputeCapacity(std::size_t column_count) {
    return std::clamp<std::size_t>((1U << 21U) / column_count, 32, 256);
  }
};

absl::StatusOr<std::vector<double>> ResolveFeatureWeights(const TrainingOptions& options,
                                                          std::span<const std::string> features) {
  if (options.feature_weights.empty()) return std::vector<double>();
  const auto weighted_features =
      std::views::keys(options.feature_weights) | std::ranges::to<std::vector>();
  SOM_ASSIGN_OR_RETURN(const std::vector<std::size_t> feature_indices,
                       FindColumnIndices(weighted_features, features));
  std::vector<double> weights(features.size(), 1);
  for (const auto [index, weight] :
       std::views::zip(feature_indices, std::views::values(options.feature_weights))) {
    weights[index] = weight;
  }
  return weights;
}

}  // namespace

struct DatasetBuilder::State {
  absl::Status Initialize(const RowBatch& rows);
  RowBatch BufferInitialRows(const RowBatch& rows);
  void FlushInitialRows();
  void ConvertRows(const RowBatch& rows);
  absl::Status IngestRows(const RowBatch& rows);
  absl::Status EncodeWithStartModel(const RowBatch& rows);
  absl::Status FinishIngestion();
  absl::Status ReportSkippedRows(std::size_t total_row_count);
  absl::Status EncodeDataset();
  std::string FormatRowLocation(std::size_t row) const;

  TrainingOptions options;
  const Communicator* communicator = &Communicator::SingleProcess();
  // One entry per shard.
  std::map<std::size_t, std::string> message_prefix_by_first_row = {{0, ""}};
  std::size_t column_count = 0;
  std::vector<std::string> input_column_names;   // Empty if the caller sent none.
  std::vector<std::string> stored_column_names;  // The columns of `row_buffer`.
  std::size_t stored_width = 0;                  // With the indicators of a start model.
  std::size_t received_row_count = 0;
  std::size_t processed_row_count = 0;  // Rows committed or skipped.

  InitialRows initial_rows;
  std::optional<FloatConverter> converter;
  IdColumnDetector id_detector;
  CategoricalColumns categorical_columns;
  RowBuffer row_buffer;
  SkippedRows out_of_range_rows;
  SkippedRows empty_rows;
};

std::string DatasetBuilder::State::FormatRowLocation(std::size_t row) const {
  const auto& [first_row, prefix] = *std::prev(message_prefix_by_first_row.upper_bound(row));
  return std::format("{}row {}", prefix, row - first_row);
}

absl::Status DatasetBuilder::State::Initialize(const RowBatch& rows) {
  SOM_RETURN_IF_ERROR(ValidateNames(rows.column_names));
  column_count = rows.width;
  input_column_names.assign_range(rows.column_names);
  if (const auto& model = options.start_model) {
    stored_column_names = model->schema.features;
    id_detector = IdColumnDetector(stored_column_names);
    stored_width = model->cells.width();
    row_buffer.dataset().scaler = model->scaler;
    row_buffer.dataset().feature_weights = model->training.feature_weights;
    return absl::OkStatus();
  }
  stored_column_names = ResolveColumnNames(rows, options);
  stored_width = column_count;
  id_detector = IdColumnDetector(stored_column_names);
  SOM_ASSIGN_OR_RETURN(categorical_columns,
                       CategoricalColumns::Create(options, stored_column_names, rows));
  SOM_RETURN_IF_ERROR(FindColumnIndices(options.keep_columns, stored_column_names).status());
  SOM_ASSIGN_OR_RETURN(row_buffer.dataset().feature_weights,
                       ResolveFeatureWeights(options, stored_column_names));
  return absl::OkStatus();
}

// Returns the suffix of `rows` that did not fit in `initial_rows`.
RowBatch DatasetBuilder::State::BufferInitialRows(const RowBatch& rows) {
  const std::size_t buffered_count = std::min(
      rows.size(), InitialRows::ComputeCapacity(column_count) - initial_rows.weights.size());
  std::visit(
      [&](auto values) {
        initial_rows.values.append_range(values.first(buffered_count * column_count));
      },
      rows.values);
  for (std::size_t row = 0; row < buffered_count; ++row) {
    initial_rows.weights.push_back(rows.weight(row));
    initial_rows.labels.emplace_back(rows.labels.empty() ? "" : rows.labels[row]);
  }
  if (initial_rows.weights.size() == InitialRows::ComputeCapacity(column_count)) FlushInitialRows();
  return rows.Slice(buffered_count);
}

// Collective: every rank calls this exactly once, even if it has no rows.
void DatasetBuilder::State::FlushInitialRows() {
  const InitialRows buffered = std::exchange(initial_rows, {});
  const std::vector<std::string_view> labels(std::from_range, buffered.labels);
  RowBatch rows{.values = buffered.values, .width = column_count};
  if (std::ranges::any_of(buffered.weights, [](double w) { return w != 1; })) {
    rows.weights = buffered.weights;
  }
  if (!std::ranges::all_of(labels, &std::string_view::empty)) rows.labels = labels;

  converter.emplace(buffered.values, column_count, ResolveScaling(options), ResolveMetric(options),
                    *communicator);
  // Nanosecond timestamps quickly exceed the range check. Disable it for ID columns, so that a
  // column that will be excluded does not cause rows to be skipped.
  IdColumnDetector initial_detector = id_detector;
  initial_detector.AddRows(rows);
  initial_detector.AllReduce(*communicator);
  for (std::size_t column = 0; column < column_count; ++column) {
    if (initial_detector.DetectIdKind(column)) converter->DisableRangeCheck(column);
    if (categorical_columns.HasColumn(column)) converter->DisableConversion(column);
  }
  ConvertRows(rows);
}

void DatasetBuilder::State::ConvertRows(const RowBatch& rows) {
  id_detector.AddRows(rows);
  row_buffer.ReserveRows(rows.size(), column_count);
  for (std::size_t row = 0, end = 0; row < rows.size(); ++row) {
    for (end = std::max(end, row); end < rows.size() && rows.weight(end) > 0;) ++end;
    const std::size_t converted_count = std::visit(
        [&](auto values) {
          return ScaleRowsUntilInvalid(
              values.subspan(row * column_count, (end - row) * column_count), converter->scaler(),
              FloatConverter::kMaxUncheckedMagnitude, row_buffer.next_row().data());
        },
        rows.values);
    row_buffer.CommitRows(rows, row, converted_count);
    row += converted_count;
    if (row == end) continue;  // End of the batch, or a row with weight 0.

    if (const auto column = converter->FindOutOfRangeColumn(rows, row, row_buffer.next_row())) {
      out_of_range_rows.AddRow(std::format("{}, column {:?}: {:g}",
                                           FormatRowLocation(processed_row_count + row),
                                           stored_column_names[*column], rows.at(row, *column)));
    } else if (std::ranges::all_of(row_buffer.next_row(), IsMissingValue)) {
      empty_rows.AddRow(FormatRowLocation(processed_row_count + row));
    } else {
      row_buffer.dataset().has_missing_values |=
          std::ranges::any_of(row_buffer.next_row(), IsMissingValue);
      row_buffer.CommitRows(rows, row, 1);
    }
  }
  processed_row_count += rows.size();
}

absl::Status DatasetBuilder::State::IngestRows(const RowBatch& rows) {
  const auto format_location = [&](std::size_t row, std::size_t column) {
    return std::format("{}, column {:?}", FormatRowLocation(received_row_count + row),
                       stored_column_names[column]);
  };
  SOM_ASSIGN_OR_RETURN(const RowBatch numbers,
                       categorical_columns.ReplaceText(rows, format_location));
  const RowBatch remaining = converter ? numbers : BufferInitialRows(numbers);
  if (remaining.size() > 0) ConvertRows(remaining);
  return absl::OkStatus();
}

absl::Status DatasetBuilder::State::EncodeWithStartModel(const RowBatch& rows) {
  RowBatch named_rows = rows;
  named_rows.column_names = input_column_names;
  SOM_ASSIGN_OR_RETURN(const EncodedRows encoded,
                       options.start_model->encoder().EncodeRows(named_rows));
  row_buffer.ReserveRows(rows.size(), stored_width);
  auto error = encoded.errors.begin();
  auto downscaled = encoded.downscaled_rows.begin();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const std::span<const float> values = encoded.rows[row];
    if (error != encoded.errors.end() && error->row == row) {
      empty_rows.AddRow(
          std::format("{}: {}", FormatRowLocation(processed_row_count + row), (error++)->message));
    } else if (downscaled != encoded.downscaled_rows.end() && downscaled->first == row) {
      const auto column = std::ranges::find_if(
          values, [](float value) { return std::abs(value) > kMaxScaledValue / 2; });
      out_of_range_rows.AddRow(std::format(
          "{}, column {:?}", FormatRowLocation(processed_row_count + (downscaled++)->first),
          stored_column_names[column - values.begin()]));
    } else if (rows.weight(row) > 0) {
      std::ranges::copy(values, row_buffer.next_row().begin());
      row_buffer.dataset().has_missing_values |= std::ranges::any_of(values, IsMissingValue);
      row_buffer.CommitRows(rows, row, 1);
    }
  }
  processed_row_count += rows.size();
  return absl::OkStatus();
}

// Flushes the buffered rows and merges the ingestion state of all ranks.
absl::Status DatasetBuilder::State::FinishIngestion() {
  if (column_count > 0 && !options.start_model && !converter) FlushInitialRows();
  const std::size_t total_row_count = communicator->AllReduceCount(received_row_count);
  if (total_row_count == 0) return InvalidArgumentErrorf("there are no rows to train on");
  row_buffer.ReserveRows(0, stored_width);
  row_buffer.SynchronizeLabels(*communicator);
  SOM_RETURN_IF_ERROR(row_buffer.ShrinkToFit());
  id_detector.AllReduce(*communicator);

  Dataset& dataset = row_buffer.dataset();
  dataset.communicator = communicator;
  dataset.row_range = communicator->ComputeShardRange(dataset.rows.row_count());
  dataset.has_missing_values = communicator->AllReduceOr(dataset.has_missing_values);
  if (converter) dataset.scaler = converter->SynchronizeScaler(*communicator, dataset.rows);
  return ReportSkippedRows(total_row_count);
}

absl::Status DatasetBuilder::State::ReportSkippedRows(std::size_t total_row_count) {
  std::vector<std::string>& warnings = row_buffer.dataset().warnings;
  empty_rows.AllReduce(*communicator);
  out_of_range_rows.AllReduce(*communicator);
  if (empty_rows.count > 0) warnings.push_back(empty_rows.FormatWarning("no usable value"));
  if (out_of_range_rows.count > 0) {
    warnings.push_back(out_of_range_rows.FormatWarning("an infinite or out-of-range value"));
  }
  const std::size_t max_count = std::max<std::size_t>(3, total_row_count / 10);
  if (out_of_range_rows.count <= max_count) return absl::OkStatus();
  return InvalidArgumentErrorf(
      "{}; too many rows are out of range (the limit is {}): mark such values as missing, or scale "
      "the column",
      warnings.back(), max_count);
}

absl::Status DatasetBuilder::State::EncodeDataset() {
  Dataset& dataset = row_buffer.dataset();
  const Metric metric = ResolveMetric(options);
  SOM_RETURN_IF_ERROR(FitTransforms(options, dataset));
  const FeatureEncoder encoder(dataset.schema, dataset.scaler, metric);
  encoder.TransformConvertedRows(dataset.rows);
  if (!dataset.schema.encodings.empty() &&
      (dataset.has_missing_values || dataset.rows.width() > dataset.schema.features.size())) {
    // A sentinel leaves a value missing, and a missing category may now have an indicator.
    dataset.has_missing_values =
        communicator->AllReduceOr(std::ranges::any_of(dataset.rows.values(), IsMissingValue));
  }
  SOM_RETURN_IF_ERROR(FitScaler(ResolveScaling(options), metric,
                                options.scoring.contamination.value_or(0), dataset));
  encoder.ScaleTransformedRows(dataset.rows);
  // Excluding a column may have left a row with no value.
  if (metric == Metric::kCosine ||
      (dataset.has_missing_values && dataset.schema.features.size() < column_count)) {
    FilterRows([&](std::span<float> row) { return encoder.NormalizeRow(row); }, dataset);
  }
  const std::size_t previous_row_count =
      std::exchange(dataset.row_range, communicator->ComputeShardRange(dataset.rows.row_count()))
          .total;
  if (dataset.row_range.total < previous_row_count) {
    dataset.warnings.push_back(std::format(
        "{} of the rows had {} and were skipped", previous_row_count - dataset.row_range.total,
        metric == Metric::kCosine ? "only zeros, which have no direction," : "no feature present"));
  }
  return absl::OkStatus();
}

absl::StatusOr<DatasetBuilder> DatasetBuilder::Create(const TrainingOptions& options) {
  SOM_RETURN_IF_ERROR(ValidateTrainingOptions(options));
  auto state = std::make_unique<State>();
  state->options = options;
  return DatasetBuilder(std::move(state));
}

absl::StatusOr<DatasetBuilder> DatasetBuilder::Create(const TrainingOptions& options,
                                                      const RowBatch& header,
                                                      const Communicator& communicator) {
  if (options.algorithm != Algorithm::kBatch && communicator.size() > 1) {
    return InvalidArgumentErrorf(
        "online and competitive training are sequential and cannot run on multiple processes; use "
        "the batch algorithm");
  }
  SOM_ASSIGN_OR_RETURN(DatasetBuilder builder, Create(options));

  SOM_RETURN_IF_ERROR(ValidateRowBatch(header));
  SOM_RETURN_IF_ERROR(builder.state_->Initialize(header));
  builder.state_->communicator = &communicator;
  return builder;
}

DatasetBuilder::DatasetBuilder(std::unique_ptr<State> state) : state_(std::move(state)) {}
DatasetBuilder::DatasetBuilder(DatasetBuilder&&) noexcept = default;
DatasetBuilder& DatasetBuilder::operator=(DatasetBuilder&&) noexcept = default;
DatasetBuilder::~DatasetBuilder() = default;

void DatasetBuilder::BeginShard(const std::string& name) {
  state_->message_prefix_by_first_row[state_->received_row_count] = name + ": ";
  state_->id_detector.AddShardBoundary(state_->received_row_count);
}

const TrainingOptions& DatasetBuilder::options() const { return state_->options; }

std::size_t DatasetBuilder::row_count() const { return state_->received_row_count; }

std::size_t DatasetBuilder::size_bytes() const {
  return state_->row_buffer.size_bytes() + state_->initial_rows.values.size() * sizeof(double) +
         state_->categorical_columns.size_bytes();
}

std::size_t DatasetBuilder::EstimateDimensionCount() const {
  return state_->stored_width + state_->categorical_columns.EstimateCategoryCount();
}

absl::Status DatasetBuilder::AddRows(const RowBatch& rows) {
  State& state = *state_;
  SOM_RETURN_IF_ERROR(ValidateRowBatch(
      rows, state.received_row_count - state.message_prefix_by_first_row.rbegin()->first));
  if (rows.size() == 0) return absl::OkStatus();
  if (state.column_count == 0) SOM_RETURN_IF_ERROR(state.Initialize(rows));
  if (rows.width != state.column_count) {
    return InvalidArgumentErrorf("row {}: has {} columns, but the previous rows have {}",
                                 state.received_row_count, rows.width, state.column_count);
  }
  if (!rows.column_names.empty() &&
      !std::ranges::equal(rows.column_names, state.input_column_names)) {
    return InvalidArgumentErrorf(
        "row {}: column names or column order differ from the previous rows",
        state.received_row_count);
  }
  if (rows.size() > kMaxRows - state.received_row_count) {
    return InvalidArgumentErrorf("row count exceeds the limit of {}", kMaxRows);
  }
  SOM_RETURN_IF_ERROR(state.options.start_model ? state.EncodeWithStartModel(rows)
                                                : state.IngestRows(rows));
  state.received_row_count += rows.size();
  return state.row_buffer.ShrinkToFit();
}

absl::StatusOr<Dataset> DatasetBuilder::Build() {
  State& state = *state_;
  const TrainingOptions& options = state.options;
  SOM_RETURN_IF_ERROR(state.FinishIngestion());
  Dataset& dataset = state.row_buffer.dataset();
  SOM_ASSIGN_OR_RETURN(FeatureSelection selection,
                       SelectFeatures(state.stored_column_names, state.id_detector,
                                      state.categorical_columns.FitVocabularies(dataset), options));
  dataset.warnings.append_range(selection.warnings);
  dataset.schema = std::move(selection.schema);
  if (options.start_model && dataset.schema.columns.empty()) {
    dataset.schema.columns = options.start_model->schema.columns;
  }
  ProjectColumns(selection.column_indices, state.stored_width - state.stored_column_names.size(),
                 dataset);
  if (dataset.row_range.total > 0 && !options.start_model)
    SOM_RETURN_IF_ERROR(state.EncodeDataset());
  if (dataset.row_range.total == 0) {
    return InvalidArgumentErrorf("no usable rows to train on: {}", dataset.warnings.empty()
                                                                       ? "every weight is 0"
                                                                       : dataset.warnings.back());
  }
  return std::move(dataset);
}

}  // namespace som
