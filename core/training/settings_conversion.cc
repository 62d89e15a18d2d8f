#include "core/training/settings_conversion.h"

#include <format>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "core/features/column_reader.h"
#include "core/io/proto_util.h"
#include "core/io/rows_decoder.h"
#include "core/util/status.h"

namespace som {
namespace {

absl::Status ReadGrid(const v1::Grid& grid, TrainingOptions& options) {
  options.width = MakeOptionalIf(grid.has_width(), grid.width());
  options.height = MakeOptionalIf(grid.has_height(), grid.height());
  options.wrap_x = grid.wrap_x();
  options.wrap_y = grid.wrap_y();
  return ReadEnum(grid.lattice(), "settings.grid.lattice", options.lattice);
}

absl::Status ReadEnumSettings(const v1::TrainingSettings& settings, TrainingOptions& options) {
  SOM_RETURN_IF_ERROR(ReadEnum(settings.algorithm(), "settings.algorithm", options.algorithm));
  SOM_RETURN_IF_ERROR(ReadEnum(settings.metric(), "settings.metric", options.metric));
  SOM_RETURN_IF_ERROR(ReadEnum(settings.scaling(), "settings.scaling", options.scaling));
  SOM_RETURN_IF_ERROR(
      ReadEnum(settings.neighbourhood(), "settings.neighbourhood", options.neighbourhood));
  SOM_RETURN_IF_ERROR(ReadEnum(settings.row_order(), "settings.row_order", options.row_order));
  return ReadEnum(settings.start(), "settings.start", options.start);
}

absl::Status ReadSchedule(const v1::Schedule& message, std::string_view field_name,
                          ScheduleOptions& options) {
  options.start = MakeOptionalIf(message.has_start(), message.start());
  options.end = MakeOptionalIf(message.has_end(), message.end());
  return ReadEnum(message.decay(), std::format("settings.{}.decay", field_name), options.decay);
}

absl::StatusOr<InitialCodebook> ToInitialCodebook(const v1::Rows& message,
                                                  std::size_t max_column_count) {
  RowsDecoder decoder(max_column_count);
  const absl::StatusOr<RowBatch> rows = decoder.DecodeValues(message);
  SOM_RETURN_IF_ERROR(AnnotateStatus("settings.start_cells", rows.status()));
  // Only numeric features have initial values. The dimensions of categories start at their means.
  std::vector<std::size_t> columns(std::from_range, std::views::iota(0UZ, rows->width));
  std::erase_if(columns,
                [&](std::size_t column) { return ColumnReader(*rows, column).has_text(); });
  InitialCodebook codebook{.width = columns.size()};
  for (const std::size_t column : columns) {
    if (!rows->column_names.empty()) codebook.columns.push_back(rows->column_names[column]);
  }
  for (std::size_t row = 0; row < rows->size(); ++row) {
    for (const std::size_t column : columns) codebook.values.push_back(rows->at(row, column));
  }
  return codebook;
}

void WriteTrainingConfig(const TrainingConfig& config, v1::TrainingSettings& message) {
  message.set_algorithm(ToProto(config.algorithm));
  message.set_epochs(config.epoch_count);
  message.set_start(ToProto(config.initialization));
  message.set_seed(config.seed);
  if (config.min_improvement) message.set_min_improvement(*config.min_improvement);
  if (config.algorithm != Algorithm::kCompetitive) {
    message.set_neighbourhood(ToProto(config.neighbourhood));
    *message.mutable_sigma() = ToProto(config.sigma);
  }
  if (config.algorithm == Algorithm::kBatch) {
    message.set_all_rows(config.use_all_rows);
  } else {
    message.set_steps(config.step_count);
    message.set_row_order(ToProto(config.row_order));
    *message.mutable_learning_rate() = ToProto(config.learning_rate);
  }
}

}  // namespace

absl::StatusOr<ScoringOptions> ToScoringOptions(const v1::ScoringSettings& settings) {
  ScoringOptions options{
      .false_alarm_rate =
          MakeOptionalIf(settings.has_false_alarm_rate(), settings.false_alarm_rate()),
      .contamination = MakeOptionalIf(settings.has_contamination(), settings.contamination())};
  SOM_RETURN_IF_ERROR(ReadEnum(settings.method(), "scoring.method", options.method));
  return options;
}

absl::StatusOr<TrainingOptions> ToTrainingOptions(const v1::TrainingSettings& settings,
                                                  std::size_t max_column_count) {
  TrainingOptions options{
      .epochs = MakeOptionalIf(settings.has_epochs(), settings.epochs()),
      .steps = MakeOptionalIf(settings.has_steps(), settings.steps()),
      .seed = settings.seed(),
      .min_improvement = MakeOptionalIf(settings.has_min_improvement(), settings.min_improvement()),
      .all_rows = settings.all_rows(),
      .feature_weights = {settings.feature_weights().begin(), settings.feature_weights().end()},
      .keep_columns = {settings.keep_columns().begin(), settings.keep_columns().end()},
      .categorical_columns = ToVector(settings.categorical_columns()),
      .numeric_columns = ToVector(settings.numeric_columns())};
  for (const auto& [column, value] : settings.transforms()) {
    std::optional<Transform> transform;
    SOM_RETURN_IF_ERROR(ReadEnum(value, "settings.transforms", transform));
    if (transform) options.transforms[column] = *transform;
  }
  SOM_RETURN_IF_ERROR(ReadGrid(settings.grid(), options));
  SOM_RETURN_IF_ERROR(ReadEnumSettings(settings, options));
  SOM_RETURN_IF_ERROR(ReadSchedule(settings.sigma(), "sigma", options.sigma));
  SOM_RETURN_IF_ERROR(
      ReadSchedule(settings.learning_rate(), "learning_rate", options.learning_rate));
  SOM_ASSIGN_OR_RETURN(options.scoring, ToScoringOptions(settings.scoring()));
  if (settings.has_start_cells()) {
    SOM_ASSIGN_OR_RETURN(options.start_cells,
                         ToInitialCodebook(settings.start_cells(), max_column_count));
  }
  return options;
}

v1::TrainingSettings ToTrainingSettings(const Model& model) {
  v1::TrainingSettings settings;
  *settings.mutable_grid() = ToProto(model.grid);
  WriteTrainingConfig(model.training.config, settings);
  settings.set_metric(ToProto(model.metric));
  settings.set_scaling(ToProto(model.scaler.kind));
  for (std::size_t feature = 0; const double weight : model.training.feature_weights) {
    (*settings.mutable_feature_weights())[model.schema.features[feature++]] = weight;
  }
  for (const auto [name, encoding] :
       std::views::zip(model.schema.features, model.schema.encodings)) {
    if (encoding.is_categorical) settings.add_categorical_columns(name);
    if (encoding.transform() != Transform::kNone)
      (*settings.mutable_transforms())[name] = ToProto(encoding.transform());
  }
  v1::ScoringSettings& scoring = *settings.mutable_scoring();
  scoring.set_method(ToProto(model.scoring.method));
  scoring.set_false_alarm_rate(model.scoring.false_alarm_rate);
  scoring.set_contamination(model.scoring.contamination);
  return settings;
}

}  // namespace som
