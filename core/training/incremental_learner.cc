#include "core/training/incremental_learner.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "core/inference/bmu_lookup.h"
#include "core/inference/row_validator.h"
#include "core/model/feature_statistics.h"
#include "core/training/anomaly_token_bucket.h"
#include "core/training/hit_list.h"
#include "core/training/incremental_update.h"
#include "core/util/status.h"

namespace som {
namespace {

constexpr double kMinHalfLife = 100;
constexpr double kMaxHalfLife = 1e12;
constexpr double kMinDefaultHalfLife = 1'000;
constexpr double kUpdatesPerHalfLife = 16;
// Half of what a typical row's residual adds to its local score.
constexpr double kLocalScoreMargin = 1;

// An update computes cell-to-cell distances, so batch enough rows to amortize that cost.
std::size_t ComputeRowsPerUpdate(double half_life, std::size_t cell_count) {
  return std::clamp<double>(half_life / kUpdatesPerHalfLife,
                            std::max<std::size_t>(cell_count / 4, 16),
                            std::max<std::size_t>(cell_count, 1024));
}

// Raises the top scores of `calibration` as far as needed for `score` not to be flagged.
void RaiseThreshold(double score, double false_alarm_rate, Calibration& calibration) {
  if (calibration.ComputePValue(score) > false_alarm_rate) return;
  QuantileSketch sketch = std::move(calibration.sketch);
  const std::size_t last_index = sketch.FindPointAtFraction(1.1 * false_alarm_rate);
  for (float& top_score : std::span(sketch.scores).first(last_index + 1)) {
    top_score = std::max(top_score, static_cast<float>(score));
  }
  calibration = FitCalibration(MergeSketches({}, 0, sketch));
}

// Identical rows have identical scores, so a small update of their BMU could move all of them above
// the threshold. A cell with more than `false_alarm_rate` of the hits is normal by definition.
void RaiseThresholdAboveFrequentCells(const Model& model, auto& scorer, double margin) {
  const ScoringParameters& scoring = model.scoring;
  const double total_hits = std::ranges::fold_left(model.hits, 0.0, std::plus());
  double max_normal_score = 0;
  for (std::size_t cell = 0; cell < model.hits.size(); ++cell) {
    if (model.hits[cell] <= scoring.false_alarm_rate * total_hits) continue;
    const double score =
        scorer.ComputeScore(model.MatchRow(model.cells[cell], cell, model.cell_errors[cell]));
    max_normal_score = std::max(max_normal_score, 1.02 * score + margin);
  }
  RaiseThreshold(max_normal_score, scoring.false_alarm_rate, scorer.calibration);
}

EncodedRows SliceEncodedRows(const EncodedRows& source, std::size_t first_row,
                             std::size_t row_count) {
  const std::size_t width = source.rows.width();
  EncodedRows slice{
      .rows = Matrix(width, source.rows.values().subspan(first_row * width, row_count * width))};
  for (auto error = std::ranges::lower_bound(source.errors, first_row, {}, &RowError::row);
       error != source.errors.end() && error->row < first_row + row_count; ++error) {
    slice.errors.push_back({error->row - first_row, error->message});
  }
  return slice;
}

}  // namespace

// Scores each row with the current model before learning it in a batched update. The calibration
// therefore uses held-out scores and needs no cross-validation.
class IncrementalLearner::State {
 public:
  State(const Model& model, double half_life)
      : model_(model),
        index_(BuildIndex(model_)),
        half_life_(half_life),
        rows_per_update_(ComputeRowsPerUpdate(half_life, model.cells.row_count())),
        token_bucket_(model.scoring.false_alarm_rate),
        learned_rows_(0, model.cells.width()) {}

  absl::Status AddRows(const RowBatch& rows, bool accept_flagged) {
    SOM_ASSIGN_OR_RETURN(const EncodedRows encoded, validator_.ValidateAndEncode(model_, rows));
    for (std::size_t first_row = 0; first_row < rows.size();) {
      const std::size_t row_count =
          std::min(rows.size() - first_row, rows_per_update_ - rows_since_update_);
      const EncodedRows slice = SliceEncodedRows(encoded, first_row, row_count);
      const BmuResults bmus = SearchBmus(index_, slice);
      for (std::size_t row = 0; row < row_count; ++row) {
        if (!validator_.AcceptRow(bmus, row)) continue;
        ProcessRow(slice.rows[row], bmus.cells[row], bmus.distances[row],
                   rows.weight(first_row + row), accept_flagged);
      }
      first_row += row_count;
      rows_since_update_ += row_count;
      if (rows_since_update_ == rows_per_update_) ApplyUpdate();
    }
    counts_.failed_rows = validator_.failed_rows();
    return absl::OkStatus();
  }

  const LearnCounts& counts() const { return counts_; }

  Model TakeSnapshot() {
    ApplyUpdate();
    return model_;
  }

 private:
  void ProcessRow(std::span<const float> row, std::int32_t bmu, double distance, double weight,
                  bool accept_flagged) {
    if (weight == 0) return;
    const ScoringParameters& scoring = model_.scoring;
    const MatchedRow match = model_.MatchRow(row, bmu, distance);
    const auto [score, p_value] = scoring.VisitScorer(scoring.method, [&](const auto& scorer) {
      const double value = scorer.ComputeScore(match);
      return std::pair(value, scorer.calibration.ComputePValue(value));
    });
    const bool is_held_back = p_value <= scoring.false_alarm_rate && !accept_flagged;
    if (!is_held_back || token_bucket_.TryAcquire(p_value)) {
      scored_hits_.AddHit(bmu, distance, weight);
      combined_scores_.push_back(static_cast<float>(scoring.combined.ComputeScore(match)));
      if (scoring.local)
        local_scores_.push_back(
            static_cast<float>(std::min<double>(score, std::numeric_limits<float>::max())));
    }
    if (is_held_back) {
      ++counts_.held_back_row_count;
      return;
    }
    if (auto& local = model_.scoring.local) {  // Learned category pairs are not violations.
      while (const Implication* violation = local->FindViolation(row))
        std::erase(local->implications, auto(*violation));
    }
    ++counts_.learned_row_count;
    token_bucket_.Refill();
    learned_hits_.AddHit(bmu, distance, weight);
    learned_rows_.Reshape(learned_hits_.size(), row.size());
    std::ranges::copy(row, learned_rows_[learned_hits_.size() - 1].begin());
  }

  // Only learned rows decay the model, so a long burst of anomalies does not erase its statistics.
  void ApplyUpdate() {
    rows_since_update_ = 0;
    if (learned_hits_.size() == 0) return;
    const double decay_factor = std::exp2(-static_cast<double>(learned_hits_.size()) / half_life_);
    const double decayed_hits = decay_factor * ComputeTotalHits();
    UpdateCalibrations(decay_factor);
    ScoringParameters& scoring = model_.scoring;
    scoring.feature_statistics.Update(model_.encoder(), learned_rows_, learned_hits_.weights,
                                      decayed_hits);
    model_.cells = ComputeUpdatedCells(model_, decay_factor, learned_rows_,
                                       {.weights = learned_hits_.weights}, learned_hits_.bmus);
    scored_hits_.AccumulateHits(decay_factor, model_);
    scoring.contamination *= decayed_hits / ComputeTotalHits();
    scoring.FitCellStatistics(model_.cells, model_.metric, model_.hits,
                              scoring.distance.calibration.sketch.effective_row_count);
    const double margin = 1e-3 * std::ranges::max(scoring.feature_statistics.stddevs);
    RaiseThresholdAboveFrequentCells(model_, scoring.combined, margin);
    RaiseThresholdAboveFrequentCells(model_, scoring.distance, margin);
    if (scoring.local) RaiseThresholdAboveFrequentCells(model_, *scoring.local, kLocalScoreMargin);
    // Choosing the pruning configuration is slow, but the best one changes as the cells drift, so
    // repeat it periodically.
    index_ = ++update_count_ % 64 == 0
                 ? BuildIndex(model_)
                 : Index(model_.cells, model_.metric, index_.pruning_config());
    scored_hits_ = {};
    combined_scores_.clear();
    local_scores_.clear();
    learned_hits_ = {};
    learned_rows_.Reshape(0, learned_rows_.width());
  }

  void UpdateCalibrations(double decay_factor) {
    const auto update_calibration = [&](Calibration& calibration, std::span<const float> scores) {
      calibration = FitCalibration(MergeSketches(calibration.sketch, decay_factor,
                                                 BuildSketch(scores, scored_hits_.weights)));
    };
    update_calibration(model_.scoring.combined.calibration, combined_scores_);
    if (model_.scoring.local) update_calibration(model_.scoring.local->calibration, local_scores_);
    update_calibration(model_.scoring.distance.calibration, scored_hits_.distances);
  }

  double ComputeTotalHits() const { return std::ranges::fold_left(model_.hits, 0.0, std::plus()); }

  Model model_;
  Index index_;
  double half_life_;
  std::size_t rows_per_update_;
  std::size_t update_count_ = 0;
  AnomalyTokenBucket token_bucket_;
  RowValidator validator_;
  LearnCounts counts_;

  // Accumulated since the last update.
  std::size_t rows_since_update_ = 0;
  HitList scored_hits_;                 // Rows that count in the hits and calibration.
  std::vector<float> combined_scores_;  // Per row of `scored_hits_`.
  std::vector<float> local_scores_;
  HitList learned_hits_;  // The subset that also updates cells.
  Matrix learned_rows_;   // The scaled values of `learned_hits_`.
};

absl::StatusOr<IncrementalLearner> IncrementalLearner::Create(const Model& model,
                                                              const LearnOptions& options) {
  const double half_life = options.half_life_rows.value_or(
      std::clamp<double>(model.training.row_count, kMinDefaultHalfLife, kMaxHalfLife));
  if (std::isnan(half_life) || half_life < kMinHalfLife || half_life > kMaxHalfLife) {
    return InvalidArgumentErrorf("half_life_rows must be in [{}, {}], got {}", kMinHalfLife,
                                 kMaxHalfLife, half_life);
  }
  SOM_RETURN_IF_ERROR(CheckHasCalibration(model));
  return IncrementalLearner(std::make_unique<State>(model, half_life));
}

IncrementalLearner::IncrementalLearner(std::unique_ptr<State> state) : state_(std::move(state)) {}
IncrementalLearner::IncrementalLearner(IncrementalLearner&&) noexcept = default;
IncrementalLearner& IncrementalLearner::operator=(IncrementalLearner&&) noexcept = default;
IncrementalLearner::~IncrementalLearner() = default;

absl::Status IncrementalLearner::AddRows(const RowBatch& rows, bool accept_flagged) {
  return state_->AddRows(rows, accept_flagged);
}

const LearnCounts& IncrementalLearner::counts() const { return state_->counts(); }

Model IncrementalLearner::TakeSnapshot() { return state_->TakeSnapshot(); }

}  // namespace som
