#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/model.h"

namespace som {

struct ScheduleOptions {
  std::optional<double> start;
  std::optional<double> end;
  std::optional<Decay> decay;
};

// Initial cell values in original units, row-major with `width` values per cell.
struct InitialCodebook {
  std::vector<double> values;
  std::size_t width = 0;
  std::vector<std::string> columns;  // Column names, or empty to match by position.
};

// Training options as requested by the caller. See proto/som/v1/settings.proto for the meanings and
// defaults.
struct TrainingOptions {
  std::optional<std::uint32_t> width;
  std::optional<std::uint32_t> height;
  std::optional<Lattice> lattice;
  bool wrap_x = false;
  bool wrap_y = false;
  Algorithm algorithm = Algorithm::kBatch;
  std::optional<Metric> metric;
  std::optional<Scaling> scaling;
  std::optional<std::uint32_t> epochs;
  std::optional<std::uint64_t> steps;
  std::optional<NeighbourhoodShape> neighbourhood;
  ScheduleOptions sigma;
  ScheduleOptions learning_rate;
  RowOrder row_order = RowOrder::kRandom;
  std::optional<Initialization> start;
  std::optional<InitialCodebook> start_cells;
  std::shared_ptr<const Model> start_model;
  std::uint64_t seed = 0;
  std::optional<double> min_improvement;
  bool all_rows = false;
  std::map<std::string, double> feature_weights;
  std::vector<std::string> keep_columns;
  std::vector<std::string> categorical_columns;
  std::vector<std::string> numeric_columns;
  std::map<std::string, Transform> transforms;
  ScoringOptions scoring;

  // The schema of the model's served version, if there is one.
  std::optional<FeatureSchema> served_schema;
  bool allow_new_features = false;
};

// Performs every check that does not depend on the rows.
absl::Status ValidateTrainingOptions(const TrainingOptions& options);

// These functions apply the defaults. `options` must have passed ValidateTrainingOptions.
Metric ResolveMetric(const TrainingOptions& options);
Scaling ResolveScaling(const TrainingOptions& options);
ScoringOptions ResolveScoringOptions(const TrainingOptions& options);
absl::StatusOr<Grid> ResolveGrid(const TrainingOptions& options, std::size_t row_count,
                                 std::size_t feature_count);
TrainingConfig ResolveTrainingConfig(const TrainingOptions& options, const Grid& grid,
                                     std::size_t row_count);

// Returns a warning, with a suggested fix, for each valid but probably unintended setting.
std::vector<std::string> GetConfigWarnings(const TrainingOptions& options,
                                           const TrainingConfig& config, const Grid& grid,
                                           std::size_t row_count);

}  // namespace som
