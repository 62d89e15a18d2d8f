#include "core/model/model.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <ranges>
#include <string_view>

#include "core/base/limits.h"
#include "core/features/row_batch.h"
#include "core/model/range_check.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr double kMaxFinite = std::numeric_limits<double>::max();
constexpr double kMinPositive = std::numeric_limits<double>::denorm_min();

absl::Status ValidateEncoding(const FeatureEncoding& encoding) {
  const std::vector<std::string>& categories = encoding.categories;
  const auto is_valid_category = [](const std::string& category) {
    return category.size() <= kMaxNameBytes;
  };
  const bool fits_type = encoding.is_categorical
                             ? encoding.sentinels.empty() && encoding.log_scale == 0
                             : categories.empty();
  if (!fits_type || encoding.indicator_count() > kMaxCategories ||
      !std::ranges::all_of(categories, is_valid_category) ||
      std::ranges::adjacent_find(categories, std::greater_equal()) != categories.end()) {
    return InvalidArgumentErrorf(
        "an encoding does not fit its type, or its categories are unsorted or exceed a limit");
  }
  SOM_RETURN_IF_ERROR(ValidateValues("sentinels", encoding.sentinels, encoding.sentinels.size(),
                                     -kMaxFinite, kMaxFinite));
  SOM_RETURN_IF_ERROR(
      ValidateValues("log centers", std::vector{encoding.log_center}, 1, -kMaxFinite, kMaxFinite));
  if (encoding.log_scale == 0) return absl::OkStatus();
  return ValidateValues("log scales", std::vector{encoding.log_scale}, 1,
                        std::numeric_limits<float>::min(), kMaxFinite);
}

absl::Status ValidateEncodings(const FeatureSchema& schema) {
  if (schema.encodings.empty()) return absl::OkStatus();
  if (schema.encodings.size() != schema.features.size()) {
    return InvalidArgumentErrorf("the model has {} encodings for {} features",
                                 schema.encodings.size(), schema.features.size());
  }
  std::vector<std::size_t> indicators;
  for (const FeatureEncoding& encoding : schema.encodings) {
    SOM_RETURN_IF_ERROR(ValidateEncoding(encoding));
    const std::size_t first_indicator = encoding.first_indicator;
    indicators.append_range(
        std::views::iota(first_indicator, first_indicator + encoding.indicator_count()));
  }
  std::ranges::sort(indicators);
  const std::size_t dimension_count = schema.CountDimensions();
  if (!std::ranges::equal(indicators, std::views::iota(schema.features.size(), dimension_count)) ||
      std::ranges::max(schema.encodings, {}, &FeatureEncoding::first_indicator).first_indicator >
          dimension_count) {
    return InvalidArgumentErrorf("the model's indicators overlap or are out of range");
  }
  return absl::OkStatus();
}

absl::Status ValidateSchema(const FeatureSchema& schema) {
  if (schema.features.empty() ||
      std::max(schema.features.size(), schema.columns.size()) > kMaxFeatures) {
    return InvalidArgumentErrorf(
        "a model must have 1 to {0} features and at most {0} columns, got {1} and {2}",
        kMaxFeatures, schema.features.size(), schema.columns.size());
  }
  SOM_RETURN_IF_ERROR(ValidateNames(schema.features));
  SOM_RETURN_IF_ERROR(ValidateEncodings(schema));
  if (schema.columns.empty()) return absl::OkStatus();
  return FindColumnIndices(schema.features, schema.columns).status();
}

absl::Status ValidateScaler(const Scaler& scaler, std::size_t dimension_count) {
  SOM_RETURN_IF_ERROR(
      ValidateValues("origins", scaler.origins, dimension_count, -kMaxFinite, kMaxFinite));
  SOM_RETURN_IF_ERROR(
      ValidateValues("gains", scaler.gains, dimension_count, kMinPositive, kMaxFinite));
  SOM_RETURN_IF_ERROR(
      ValidateValues("shifts", scaler.shifts, dimension_count, -kMaxFinite, kMaxFinite));
  return ValidateValues("factors", scaler.factors, dimension_count, kMinPositive, kMaxFinite);
}

absl::Status ValidateCellLabels(const CellLabels& labels, std::size_t cell_count) {
  const std::size_t expected_size = labels.names.empty() ? 0 : cell_count;
  const auto label_count = static_cast<double>(labels.names.size());
  SOM_RETURN_IF_ERROR(ValidateValues("cell labels", labels.majority_labels, expected_size, kNoLabel,
                                     label_count - 1));
  SOM_RETURN_IF_ERROR(
      ValidateValues("label fractions", labels.majority_fractions, expected_size, 0, 1));
  SOM_RETURN_IF_ERROR(ValidateValues("label sources", labels.source_cells, expected_size, 0,
                                     static_cast<double>(cell_count - 1)));
  if (std::ranges::any_of(labels.source_cells, [&](std::int32_t cell) {
        return labels.majority_labels[cell] == kNoLabel;
      })) {
    return InvalidArgumentErrorf("the model's label sources must refer to labeled cells");
  }
  if (labels.names.size() > kMaxLabels || !std::ranges::is_sorted(labels.names)) {
    return InvalidArgumentErrorf(
        "a model must have at most {} labels, sorted in byte order; got {} labels", kMaxLabels,
        labels.names.size());
  }
  return ValidateNames(labels.names);
}

absl::Status ValidateCells(const Model& model, std::size_t dimension_count) {
  if (model.cells.width() != dimension_count) {
    return InvalidArgumentErrorf("the model has {} dimensions, but its cells have {}",
                                 dimension_count, model.cells.width());
  }
  SOM_RETURN_IF_ERROR(ValidateValues("cell values", model.cells.values(),
                                     model.grid.cell_count() * dimension_count, -kMaxScaledValue,
                                     kMaxScaledValue));
  if (model.metric != Metric::kCosine) return absl::OkStatus();
  for (std::size_t cell = 0; cell < model.cells.row_count(); ++cell) {
    double squared_norm = 0;
    for (const double value : model.cells[cell]) squared_norm += value * value;
    if (std::abs(squared_norm - 1) > 1e-2) {
      return InvalidArgumentErrorf("cell {} of a cosine model is not a unit vector", cell);
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateTrainingRecord(const TrainingRecord& record, std::size_t feature_count) {
  if (!record.feature_weights.empty()) {
    SOM_RETURN_IF_ERROR(
        ValidateValues("feature weights", record.feature_weights, feature_count, 1e-6, 1e6));
  }
  const std::vector metrics = {record.quantization_error, record.topographic_error};
  SOM_RETURN_IF_ERROR(ValidateValues("quality metrics", metrics, 2, 0, kMaxFinite));
  for (const EpochSummary& epoch : record.epochs) {
    const std::vector values = {epoch.sigma, epoch.learning_rate, epoch.quantization_error};
    SOM_RETURN_IF_ERROR(ValidateValues("epoch metrics", values, 3, 0, kMaxFinite));
  }
  return ValidateValues("sigmas", std::vector{record.last_neighbourhood().sigma}, 1, 0, 1e6);
}

}  // namespace

absl::Status ValidateModel(const Model& model) {
  const std::size_t feature_count = model.schema.features.size();
  SOM_RETURN_IF_ERROR(ValidateSchema(model.schema));
  const std::size_t dimension_count = model.schema.CountDimensions();
  SOM_RETURN_IF_ERROR(ValidateGrid(model.grid, dimension_count));
  SOM_RETURN_IF_ERROR(ValidateScaler(model.scaler, dimension_count));
  SOM_RETURN_IF_ERROR(ValidateCells(model, dimension_count));
  const std::size_t cell_count = model.grid.cell_count();
  SOM_RETURN_IF_ERROR(ValidateValues("hit counts", model.hits, cell_count, 0, kMaxStatistic));
  SOM_RETURN_IF_ERROR(ValidateValues("cell errors", model.cell_errors, cell_count, 0, kMaxFinite));
  SOM_RETURN_IF_ERROR(ValidateCellLabels(model.labels, cell_count));
  SOM_RETURN_IF_ERROR(ValidateTrainingRecord(model.training, feature_count));
  return model.scoring.Validate(model.hits, model.schema);
}

absl::Status CheckHasCalibration(const Model& model) {
  if (model.scoring.is_calibrated()) return absl::OkStatus();
  return FailedPreconditionErrorf(
      "the model was imported without hits or calibration; recalibrate it on normal rows first");
}

absl::Status CheckHasHits(const Model& model) {
  if (std::ranges::any_of(model.hits, [](double hits) { return hits > 0; })) {
    return absl::OkStatus();
  }
  return FailedPreconditionErrorf(
      "the model has no hits because it was imported from a SOM_PAK codebook; recalibrate it "
      "first");
}

}  // namespace som
