#include "core/dataset/training_options.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <string_view>

#include "core/base/limits.h"
#include "core/util/column_index.h"
#include "core/util/status.h"

namespace som {
namespace {

// A smaller sigma lowers the quantization error but sharply raises the topographic error.
constexpr double kDefaultFinalSigma = 0.52;
constexpr double kDefaultFinalLearningRate = 0.01;

double ComputeDefaultCellCount(std::size_t row_count) {
  return 5 * std::sqrt(static_cast<double>(row_count));
}

// With fewer rows, the calibration widens its tail severalfold.
constexpr std::size_t kMinReliableRowCount = 21;

Initialization ResolveInitialization(const TrainingOptions& options) {
  if (options.start) return *options.start;
  if (options.start_cells) return Initialization::kInitialCodebook;
  return options.start_model ? Initialization::kModel : Initialization::kPrincipalPlane;
}

// If only one endpoint is requested, the default for the other keeps the schedule non-increasing.
Schedule ResolveSchedule(const ScheduleOptions& requested, const Schedule& defaults) {
  Schedule schedule{
      .start = requested.start.value_or(std::max(defaults.start, requested.end.value_or(0))),
      .decay = requested.decay.value_or(defaults.decay)};
  schedule.end = schedule.decay == Decay::kConstant
                     ? schedule.start
                     : requested.end.value_or(std::min(defaults.end, schedule.start));
  return schedule;
}

absl::Status ValidateSchedule(std::string_view name, const ScheduleOptions& schedule,
                              double max_value, bool allow_zero_end) {
  const auto validate_endpoint = [&](std::string_view field, std::optional<double> value,
                                     bool allow_zero) {
    if (!value || (*value >= 1e-300 && *value <= max_value) || (allow_zero && *value == 0)) {
      return absl::OkStatus();
    }
    return InvalidArgumentErrorf("{}.{} must be in {}0, {}], got {}", name, field,
                                 allow_zero ? "[" : "(", max_value, *value);
  };
  SOM_RETURN_IF_ERROR(validate_endpoint("start", schedule.start, false));
  return validate_endpoint("end", schedule.end, allow_zero_end);
}

absl::Status ValidateSchedules(const TrainingOptions& options) {
  SOM_RETURN_IF_ERROR(ValidateSchedule("sigma", options.sigma, 1e6, false));
  SOM_RETURN_IF_ERROR(
      ValidateSchedule("learning_rate", options.learning_rate, 1,
                       options.learning_rate.decay.value_or(Decay::kLinear) == Decay::kLinear));
  if (options.epochs > 100'000U) {
    return InvalidArgumentErrorf("epochs must be in [0, 100000], got {}", *options.epochs);
  }
  if (options.steps && (*options.steps < 1 || *options.steps > 1'000'000'000'000)) {
    return InvalidArgumentErrorf("steps must be in [1, 10^12], got {}", *options.steps);
  }
  if (const double min_improvement = options.min_improvement.value_or(0);
      !(min_improvement >= 0) || min_improvement >= 1) {
    return InvalidArgumentErrorf("min_improvement must be in [0, 1), got {}", min_improvement);
  }
  return absl::OkStatus();
}

absl::Status ValidateGridOptions(const TrainingOptions& options) {
  const std::uint32_t width = options.width.value_or(1);
  const std::uint32_t height = options.height.value_or(options.wrap_y ? 2 : 1);
  SOM_RETURN_IF_ERROR(ValidateGridSize(width, height));
  return ValidateGrid(Grid{.width = static_cast<int>(width),
                           .height = static_cast<int>(height),
                           .lattice = options.lattice.value_or(Lattice::kRect),
                           .wrap_y = options.wrap_y},
                      1);
}

absl::Status ValidateAgainstStartModel(const TrainingOptions& options, const Model& model) {
  const auto is_overridden = [](const auto& requested, auto current) {
    return requested && *requested != current;
  };
  const Grid& grid = model.grid;
  if (is_overridden(options.width, static_cast<std::uint32_t>(grid.width)) ||
      is_overridden(options.height, static_cast<std::uint32_t>(grid.height)) ||
      is_overridden(options.lattice, grid.lattice) || (options.wrap_x && !grid.wrap_x) ||
      (options.wrap_y && !grid.wrap_y)) {
    return InvalidArgumentErrorf("start_model determines the grid ({}x{}); leave grid unset",
                                 grid.width, grid.height);
  }
  if (is_overridden(options.metric, model.metric) ||
      is_overridden(options.scaling, model.scaler.kind) || !options.feature_weights.empty()) {
    return InvalidArgumentErrorf(
        "start_model determines metric, scaling and feature_weights; leave them unset");
  }
  if (!options.transforms.empty())
    return InvalidArgumentErrorf("start_model determines transforms; leave them unset");
  const ColumnIndex categorical_columns(options.categorical_columns);
  const ColumnIndex numeric_columns(options.numeric_columns);
  for (const auto [feature, name] : std::views::enumerate(model.schema.features)) {
    if ((model.schema.is_categorical(feature) ? numeric_columns : categorical_columns)
            .HasColumn(name)) {
      return InvalidArgumentErrorf("start_model determines the type of column {:?}; leave it unset",
                                   name);
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateInitialization(const TrainingOptions& options) {
  const Initialization start = ResolveInitialization(options);
  if ((start == Initialization::kInitialCodebook) != options.start_cells.has_value() ||
      (start == Initialization::kModel) != (options.start_model != nullptr)) {
    return InvalidArgumentErrorf(
        "start, start_cells and start_model conflict: set start_cells if and only if start is "
        "START_GIVEN_CELLS, and start_model if and only if start is START_MODEL");
  }
  if (options.start_model) return ValidateAgainstStartModel(options, *options.start_model);
  if (!options.start_cells) return absl::OkStatus();
  const InitialCodebook& codebook = *options.start_cells;
  if (codebook.width == 0 || codebook.values.empty() ||
      codebook.values.size() % codebook.width != 0) {
    return InvalidArgumentErrorf(
        "start_cells must contain complete rows, got {} values with width {}",
        codebook.values.size(), codebook.width);
  }
  const auto non_finite =
      std::ranges::find_if(codebook.values, [](double x) { return !std::isfinite(x); });
  if (non_finite != codebook.values.end()) {
    return InvalidArgumentErrorf("start_cells: cell {} has a missing or infinite value",
                                 (non_finite - codebook.values.begin()) / codebook.width);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateTrainingOptions(const TrainingOptions& options) {
  SOM_RETURN_IF_ERROR(ValidateGridOptions(options));
  SOM_RETURN_IF_ERROR(ValidateSchedules(options));
  SOM_RETURN_IF_ERROR(ValidateInitialization(options));
  for (const auto& [feature, weight] : options.feature_weights) {
    if (weight >= 1e-6 && weight <= 1e6) continue;
    return InvalidArgumentErrorf("feature_weights[{:?}] must be in [1e-6, 1e6], got {}", feature,
                                 weight);
  }
  return ValidateScoringOptions(options.scoring);
}

Metric ResolveMetric(const TrainingOptions& options) {
  if (options.start_model) return options.start_model->metric;
  return options.metric.value_or(Metric::kEuclidean);
}

Scaling ResolveScaling(const TrainingOptions& options) {
  if (options.start_model) return options.start_model->scaler.kind;
  return options.scaling.value_or(ResolveMetric(options) == Metric::kCosine ? Scaling::kNone
                                                                            : Scaling::kZScore);
}

ScoringOptions ResolveScoringOptions(const TrainingOptions& options) {
  ScoringOptions scoring = options.scoring;
  if (const auto& model = options.start_model) {
    scoring.method = scoring.method.value_or(model->scoring.method);
    scoring.false_alarm_rate = scoring.false_alarm_rate.value_or(model->scoring.false_alarm_rate);
  }
  scoring.method = scoring.method.value_or(ScoreMethod::kLocal);
  return scoring;
}

absl::StatusOr<Grid> ResolveGrid(const TrainingOptions& options, std::size_t row_count,
                                 std::size_t feature_count) {
  if (options.start_model) return options.start_model->grid;
  const std::size_t start_cell_count =
      options.start_cells ? options.start_cells->values.size() / options.start_cells->width : 0;
  const double cell_count =
      start_cell_count > 0
          ? static_cast<double>(start_cell_count)
          : std::min(ComputeDefaultCellCount(row_count),
                     0.9 * kMaxCodebookValues / static_cast<double>(feature_count));
  const auto round_side_length = [](double length) {
    return std::max(1, static_cast<int>(std::lround(length)));
  };

  Grid grid{.lattice = options.lattice.value_or(Lattice::kRect),
            .wrap_x = options.wrap_x,
            .wrap_y = options.wrap_y};
  const double default_height = start_cell_count > 0 ? 1 : std::sqrt(cell_count);
  if (options.height) {
    grid.height = round_side_length(*options.height);
  } else {
    grid.height = round_side_length(options.width ? cell_count / *options.width : default_height);
    if (grid.lattice == Lattice::kHex && grid.wrap_y && start_cell_count == 0) {
      grid.height += grid.height % 2;
    }
  }
  grid.width = round_side_length(
      options.width ? *options.width
                    : cell_count / (options.height ? grid.height : default_height));
  if (start_cell_count > 0 && start_cell_count != grid.cell_count()) {
    return InvalidArgumentErrorf("start_cells has {} cells, which does not match the {}x{} grid",
                                 start_cell_count, grid.width, grid.height);
  }
  SOM_RETURN_IF_ERROR(ValidateGrid(grid, feature_count));
  return grid;
}

TrainingConfig ResolveTrainingConfig(const TrainingOptions& options, const Grid& grid,
                                     std::size_t row_count) {
  const bool is_batch = options.algorithm == Algorithm::kBatch;
  TrainingConfig config{
      .algorithm = options.algorithm,
      .epoch_count = options.epochs.value_or(options.min_improvement ? 100 : kDefaultEpochCount),
      .neighbourhood = options.neighbourhood.value_or(is_batch ? NeighbourhoodShape::kGaussian
                                                               : NeighbourhoodShape::kCutGaussian),
      .row_order = options.row_order,
      .initialization = ResolveInitialization(options),
      .seed = options.seed,
      .min_improvement = options.min_improvement,
      .use_all_rows = options.all_rows};
  if (options.algorithm != Algorithm::kCompetitive) {
    const double longer_side = std::max(grid.width, grid.height);
    Schedule defaults{.start = std::max(longer_side / (is_batch ? 4 : 2), kDefaultFinalSigma),
                      .end = kDefaultFinalSigma,
                      .decay = is_batch ? Decay::kExponential : Decay::kLinear};
    if (options.start_model) {
      const double last_sigma = options.start_model->training.last_neighbourhood().sigma;
      defaults.start = defaults.end = last_sigma > 0 ? last_sigma : kDefaultFinalSigma;
    }
    config.sigma = ResolveSchedule(options.sigma, defaults);
  }
  if (!is_batch) {
    config.learning_rate =
        ResolveSchedule(options.learning_rate, {.start = options.start_model ? 0.05 : 0.5,
                                                .end = kDefaultFinalLearningRate,
                                                .decay = Decay::kLinear});
    config.step_count =
        config.epoch_count == 0 ? 0 : options.steps.value_or(config.epoch_count * row_count);
    config.epoch_count =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(config.epoch_count, config.step_count));
  }
  return config;
}

std::vector<std::string> GetConfigWarnings(const TrainingOptions& options,
                                           const TrainingConfig& config, const Grid& grid,
                                           std::size_t row_count) {
  std::vector<std::string> warnings;
  const bool has_neighbourhood = config.algorithm != Algorithm::kCompetitive;
  const int longer_side = std::max(grid.width, grid.height);
  const auto suggested_side = std::lround(std::sqrt(ComputeDefaultCellCount(row_count)));
  if (const double sigma = std::max(config.sigma.start, config.sigma.end); sigma > longer_side) {
    warnings.push_back(
        std::format("sigma {} is wider than the {}x{} map, so all cells get nearly the same "
                    "update; set sigma to at most {}",
                    sigma, grid.width, grid.height, longer_side / 2.0));
  }
  if ((has_neighbourhood &&
       100.0 * static_cast<double>(grid.cell_count()) < ComputeDefaultCellCount(row_count)) ||
      grid.cell_count() > std::max<std::size_t>(4 * row_count, 16)) {
    warnings.push_back(
        std::format("a {}x{} map has too {} cells for {} rows; try a grid of about {}x{}",
                    grid.width, grid.height, grid.cell_count() > row_count ? "many" : "few",
                    row_count, suggested_side, suggested_side));
  }
  if (row_count < kMinReliableRowCount) {
    warnings.push_back(
        std::format("with only {} rows the threshold is uncertain, so only extreme rows are "
                    "flagged; train on more rows",
                    row_count));
  }
  if (config.algorithm == Algorithm::kBatch &&
      (options.steps || options.learning_rate.start || options.learning_rate.end)) {
    warnings.emplace_back(
        "batch training has no steps or learning_rate; choose the online algorithm to use them");
  }
  if (!has_neighbourhood && (options.sigma.start || options.sigma.end)) {
    warnings.emplace_back(
        "competitive training has no sigma; choose the online algorithm to use it");
  }
  return warnings;
}

}  // namespace som
