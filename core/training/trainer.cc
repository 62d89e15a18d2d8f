#include "core/training/trainer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "core/base/random.h"
#include "core/base/row_sampling.h"
#include "core/dataset/dataset.h"
#include "core/features/pca.h"
#include "core/model/quality_metrics.h"
#include "core/search/index.h"
#include "core/search/search_planner.h"
#include "core/training/batch_update.h"
#include "core/training/importance_sampler.h"
#include "core/training/initialization.h"
#include "core/training/model_calibration.h"
#include "core/training/online_trainer.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr double kAllRows = std::numeric_limits<double>::infinity();

Matrix SampleProbeRows(const Matrix& rows) {
  if (rows.row_count() == 0) return {};
  Random random(0);
  std::array<std::uint32_t, kMaxProbeRows> row_indices{};
  for (std::uint32_t& row_index : row_indices) row_index = random.NextIndex(rows.row_count());
  return GatherRows(rows, row_indices);
}

// Finds the BMUs of the training rows for the current cells, pruning with the rows' principal axes.
class TrainingRowSearcher {
 public:
  TrainingRowSearcher(const Dataset& dataset, const PrincipalAxes& principal_axes,
                      std::stop_token stop_token)
      : dataset_(dataset),
        axes_(principal_axes.axes),
        probe_rows_(SampleProbeRows(dataset.rows)),
        stop_token_(std::move(stop_token)) {}

  SearchResult FindMatches(const Model& model, const RowSample& sample, std::size_t k = 1) const {
    if (dataset_.rows.row_count() == 0) return {.k = k};
    const std::size_t row_count =
        sample.row_indices.empty() ? dataset_.rows.row_count() : sample.row_indices.size();
    return Index(model.cells, model.grid.width, model.metric, axes_, probe_rows_, row_count)
        .Search(dataset_.rows,
                {.k = k, .row_indices = sample.row_indices, .stop_token = stop_token_});
  }

 private:
  const Dataset& dataset_;
  const Matrix& axes_;
  Matrix probe_rows_;
  std::stop_token stop_token_;
};

Neighbourhood GetBatchNeighbourhood(const TrainingConfig& config, std::uint32_t epoch) {
  const double progress =
      config.epoch_count == 1 ? 1 : epoch / (config.scheduled_epoch_count() - 1.0);
  return {.shape = config.neighbourhood, .sigma = config.sigma.GetValueAt(progress)};
}

// Returns the number of rows to search before `epoch`. They measure the previous epoch's error and,
// in batch training, also feed the update.
double ComputeSampleSize(const TrainingConfig& config, const Grid& grid, std::uint32_t epoch) {
  if (config.use_all_rows || config.min_improvement) return kAllRows;
  if (config.algorithm != Algorithm::kBatch) return 2000;
  // A wide neighbourhood averages over many cells, so it needs fewer rows per cell.
  const auto [shape, sigma] = GetBatchNeighbourhood(config, epoch);
  const double radius = shape == NeighbourhoodShape::kGaussian ? sigma : sigma / 2;
  if (epoch + 1 == config.epoch_count || radius < 0.6) return kAllRows;
  return 14 * static_cast<double>(grid.cell_count()) / (radius * radius) + 1000;
}

double ComputeMeanBmuDistance(const SearchResult& matches, const RowSample& sample,
                              const Communicator& communicator) {
  double distance_sum = 0;
  double weight_sum = 0;
  for (std::size_t i = 0; i < matches.distances.size(); ++i) {
    const double weight = sample.weights.empty() ? 1 : sample.weights[i];
    distance_sum += weight * matches.distances[i];
    weight_sum += weight;
  }
  communicator.AllReduceScalars(distance_sum, weight_sum);
  return distance_sum / weight_sum;
}

bool HasConverged(const TrainingConfig& config, std::span<const EpochSummary> epochs) {
  if (!config.min_improvement || epochs.size() < 2) return false;
  const bool has_constant_schedules = config.sigma.start == config.sigma.end &&
                                      config.learning_rate.start == config.learning_rate.end;
  if (!has_constant_schedules && epochs.size() < config.scheduled_epoch_count()) return false;
  const double previous_error = epochs[epochs.size() - 2].quantization_error;
  return previous_error - epochs.back().quantization_error <=
         *config.min_improvement * previous_error;
}

// Updates `model.cells` and records each epoch. The caller measures and reports the last epoch.
void RunEpochs(const Dataset& dataset, const PrincipalAxes& principal_axes,
               const TrainingRowSearcher& searcher, const ProgressCallback& on_progress,
               const std::stop_token& stop_token, Model& model) {
  const TrainingConfig& config = model.training.config;
  std::vector<EpochSummary>& epochs = model.training.epochs;
  ImportanceSampler sampler(dataset, principal_axes.mean, config.seed);
  std::optional<OnlineTrainer> online_trainer;
  if (config.algorithm != Algorithm::kBatch) online_trainer.emplace(dataset, model);

  for (std::uint32_t epoch = 0; epoch < config.epoch_count; ++epoch) {
    const EpochSample epoch_sample =
        sampler.DrawSample(ComputeSampleSize(config, model.grid, epoch));
    // Online training needs no BMUs before its first epoch.
    const SearchResult matches = online_trainer && epoch == 0
                                     ? SearchResult()
                                     : searcher.FindMatches(model, epoch_sample.unbiased_sample);
    if (stop_token.stop_requested()) return;
    if (epoch > 0) {
      epochs.back().quantization_error =
          ComputeMeanBmuDistance(matches, epoch_sample.unbiased_sample, *dataset.communicator);
      if (HasConverged(config, epochs)) return;
      on_progress({.epoch = epoch, .epoch_count = config.epoch_count, .metrics = epochs.back()});
    }
    if (online_trainer) {
      epochs.push_back(online_trainer->RunEpoch(epoch, stop_token));
      continue;
    }
    const Neighbourhood neighbourhood = GetBatchNeighbourhood(config, epoch);
    Matrix sums = SumRowsByCell(dataset.rows, dataset.has_missing_values,
                                epoch_sample.biased_sample, matches.cells, model.grid.cell_count());
    dataset.communicator->AllReduceSum(sums.values());
    ApplyBatchUpdate(model.grid, neighbourhood, model.metric, std::move(sums), model.cells);
    epochs.push_back({.sigma = neighbourhood.sigma});
  }
}

// Stores the hits and errors in `model`, and truncates `matches` to one BMU per row.
void RecordQualityMetrics(const Dataset& dataset, SearchResult& matches, Model& model) {
  const std::size_t k = std::exchange(matches.k, 1);
  QualityMetrics metrics(model.grid);
  for (std::size_t row = 0; row < dataset.rows.row_count(); ++row) {
    metrics.AddRow(std::span(matches.cells).subspan(row * k, k), matches.distances[row * k],
                   dataset.weight(row));
    matches.cells[row] = matches.cells[row * k];
    matches.distances[row] = matches.distances[row * k];
  }
  matches.cells.resize(dataset.rows.row_count());
  matches.distances.resize(dataset.rows.row_count());

  metrics.AllReduce(*dataset.communicator);
  model.hits = metrics.hits();
  model.cell_errors = metrics.ComputeCellErrors();
  TrainingRecord& record = model.training;
  record.quantization_error = metrics.ComputeQuantizationError();
  record.topographic_error = metrics.ComputeTopographicError();
  if (!record.epochs.empty()) record.epochs.back().quantization_error = record.quantization_error;
}

absl::StatusOr<Model> MakeUntrainedModel(const Dataset& dataset, const TrainingOptions& options) {
  const std::size_t row_count = dataset.row_range.total;
  SOM_ASSIGN_OR_RETURN(const Grid grid, ResolveGrid(options, row_count, dataset.rows.width()));
  Model model{.grid = grid,
              .metric = ResolveMetric(options),
              .schema = dataset.schema,
              .scaler = dataset.scaler,
              .training = {.config = ResolveTrainingConfig(options, grid, row_count),
                           .feature_weights = dataset.feature_weights,
                           .warnings = dataset.warnings,
                           .row_count = row_count}};
  model.training.warnings.append_range(
      GetConfigWarnings(options, model.training.config, grid, row_count));
  return model;
}

}  // namespace

absl::StatusOr<Model> TrainModel(DatasetBuilder builder, const ProgressCallback& on_progress,
                                 const std::stop_token& stop_token) {
  const TrainingOptions& options = builder.options();
  SOM_ASSIGN_OR_RETURN(const Dataset dataset, builder.Build());
  SOM_ASSIGN_OR_RETURN(Model model, MakeUntrainedModel(dataset, options));
  const PrincipalAxes principal_axes =
      ComputePrincipalAxes(dataset.rows, dataset.weights, *dataset.communicator);
  SOM_ASSIGN_OR_RETURN(model.cells, InitializeCodebook(options, model, dataset, principal_axes));

  const TrainingRecord& record = model.training;
  std::size_t reported_warning_count = 0;
  const ProgressCallback report_progress = [&](TrainingProgress progress) {
    progress.warnings.assign_range(std::span(record.warnings).subspan(reported_warning_count));
    reported_warning_count = record.warnings.size();
    progress.model = &model;
    if (on_progress) on_progress(progress);
  };
  report_progress({.epoch_count = record.config.epoch_count});

  const TrainingRowSearcher searcher(dataset, principal_axes, stop_token);
  RunEpochs(dataset, principal_axes, searcher, report_progress, stop_token, model);
  SearchResult matches =
      searcher.FindMatches(model, {}, std::min<std::size_t>(2, model.grid.cell_count()));
  if (stop_token.stop_requested()) return absl::CancelledError("training was cancelled");

  RecordQualityMetrics(dataset, matches, model);
  model.labels = LabelCells(model.cells, model.metric, dataset.label_names, dataset.labels,
                            matches.cells, dataset.weights, *dataset.communicator);
  CalibrateModel(ResolveScoringOptions(options),
                 {.rows = dataset.rows,
                  .weights = dataset.weights,
                  .bmus = matches.cells,
                  .distances = matches.distances,
                  .communicator = *dataset.communicator},
                 RowOrigin::kTraining, dataset.rows.row_count(), dataset.weights, model);
  report_progress({.epoch = static_cast<std::uint32_t>(record.epochs.size()),
                   .epoch_count = record.config.epoch_count,
                   .metrics = record.epochs.empty()
                                  ? EpochSummary{.quantization_error = record.quantization_error}
                                  : record.epochs.back()});
  return model;
}

}  // namespace som
