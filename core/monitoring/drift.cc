#include "core/monitoring/drift.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <limits>
#include <ranges>
#include <utility>

#include "core/model/feature_statistics.h"
#include "core/util/status.h"

namespace som {
namespace {

// Minimum effect sizes that count as drift, even if a smaller change is statistically significant.
constexpr double kMeanShiftThreshold = 0.55;  // Shift of a mean, in standard deviations.
constexpr double kMovedHitsThreshold = 0.3;   // Fraction of hits in another region.
constexpr double kAlarmRateThreshold = 0.05;  // Alarm rate above twice the expected rate.
// Change in a category's or a missing value's fraction, as Cohen's h:
// from 0% to 10%, or from 40% to 71%.
constexpr double kFractionThreshold = 0.64;
// A feature is entirely missing or constant if a full window lacks this many expected values.
constexpr double kAbsentValuesThreshold = 150;

// With fewer training rows, sampling noise could reach the thresholds, so they are scaled up.
constexpr double kMinReliableTrainingRows = 100;
// A partially filled window needs this many rows for the verdict kStable.
constexpr std::uint64_t kMinRowsForStableVerdict = 900;

constexpr int kRegionsPerSide = 4;
constexpr std::size_t kMaxReportedShifts = 10;

// One indicator of change. A `magnitude` >= 1 is drift.
struct DriftSignal {
  double magnitude = 0;
  std::string description;
};

template <typename T>
void KeepLargestItems(std::vector<T>& items, const auto& get_magnitude) {
  std::ranges::stable_sort(items, std::greater(), get_magnitude);
  items.resize(std::min(items.size(), kMaxReportedShifts));
}

// Returns every cell whose fraction of the hits has changed.
std::vector<CellShift> ComputeCellShifts(const Model& model, const WindowSums& sums) {
  const double total_hits = std::ranges::fold_left(model.hits, 0.0, std::plus());
  std::vector<CellShift> shifts;
  for (std::size_t cell = 0; cell < model.hits.size(); ++cell) {
    const CellShift shift{.cell = cell,
                          .training_fraction = model.hits[cell] / total_hits,
                          .live_fraction = sums.hits[cell] / sums.row_count};
    if (shift.live_fraction != shift.training_fraction) shifts.push_back(shift);
  }
  return shifts;
}

// Single cells have too few hits to compare, so only movement between coarse regions counts.
double ComputeMovedFraction(const Grid& grid, const std::vector<CellShift>& shifts) {
  std::vector<double> region_deltas(std::size_t{kRegionsPerSide} * kRegionsPerSide);
  for (const CellShift& shift : shifts) {
    const std::size_t x = shift.cell % grid.width * kRegionsPerSide / grid.width;
    const std::size_t y = shift.cell / grid.width * kRegionsPerSide / grid.height;
    region_deltas[y * kRegionsPerSide + x] += shift.live_fraction - shift.training_fraction;
  }
  double moved_fraction = 0;
  for (const double delta : region_deltas) moved_fraction += std::max(delta, 0.0);
  return std::min(moved_fraction, 1.0);
}

// Returns the filled fraction of the window, in [0, 1]. The unfilled part counts as unchanged, so
// detection takes as many rows after a restart as at any other time, and half a period of cyclic
// data is not reported as drift.
double GetFillFraction(const WindowSums& sums) {
  return std::min(1.0, static_cast<double>(sums.row_count) / sums.full_row_count);
}

// Returns the factor, at least 1, that raises the thresholds for a small training set.
double GetThresholdScale(const Model& model) {
  return std::sqrt(std::max(1.0, kMinReliableTrainingRows / model.scoring.effective_row_count()));
}

double ComputeCohensH(double old_fraction, double new_fraction) {
  return 2 * (std::asin(std::sqrt(new_fraction)) - std::asin(std::sqrt(old_fraction)));
}

// Returns the category of `feature` whose fraction has changed most.
FeatureShift ComputeCategoryShift(const Model& model, const WindowSums& sums, std::size_t feature) {
  const FeatureEncoder encoder = model.encoder();
  const std::vector<float> training_means(std::from_range, model.scoring.feature_statistics.means);
  const std::vector<float> live_sums(
      std::from_range, sums.features | std::views::transform(&WindowSums::Feature::sum));
  const std::vector<double> training = encoder.DecodeCategoryFractions(feature, training_means);
  const std::vector<double> live = encoder.DecodeCategoryFractions(feature, live_sums);
  const auto get_magnitude = [&](std::size_t i) {
    return std::abs(ComputeCohensH(training[i], live[i]));
  };
  const std::size_t index = std::ranges::max(std::views::iota(0UZ, live.size()), {}, get_magnitude);
  const std::vector<std::string>& categories = model.schema.encoding(feature).categories;
  return {.feature = feature,
          .training_mean = training[index],
          .live_mean = live[index],
          .shift = ComputeCohensH(training[index], live[index]),
          .category = index < categories.size() ? categories[index] : std::string(kOtherCategory)};
}

double ComputeCategoryMagnitude(const Model& model, const WindowSums& sums, std::size_t i) {
  const FeatureShift shift = ComputeCategoryShift(model, sums, i);
  if (std::isnan(shift.shift)) return 0;
  const double present_fraction = sums.features[i].present_count / sums.row_count;
  const double full_window_fraction =
      std::lerp(shift.training_mean, shift.live_mean, GetFillFraction(sums) * present_fraction);
  return std::abs(ComputeCohensH(shift.training_mean, full_window_fraction)) / kFractionThreshold /
         GetThresholdScale(model) / GetFillFraction(sums);
}

// Uses clamped values, so it is robust to outliers.
double ComputeMeanShiftMagnitude(const Model& model, const WindowSums& sums, std::size_t i) {
  const WindowSums::Feature& feature = sums.features[i];
  if (feature.present_count == 0) return 0;
  // A mostly missing feature has a smaller sample size.
  const double confidence = std::min(1.0, 2 * std::sqrt(feature.present_count / sums.row_count));
  const double shift =
      feature.clamped_sum / feature.present_count - model.scoring.feature_statistics.means[i];
  return confidence * std::abs(shift) /
         model.scoring.feature_statistics.GetDriftUnit(model.encoder(), i) / kMeanShiftThreshold /
         GetThresholdScale(model);
}

// Capped at 1, so it indicates drift only once the window is full and spans any cycle.
double ComputeAbsenceMagnitude(const Model& model, double absent_value_count) {
  return std::min(1.0, absent_value_count / kAbsentValuesThreshold / GetThresholdScale(model));
}

double ComputeMissingRateMagnitude(const Model& model, const WindowSums& sums, std::size_t i) {
  if (!model.scoring.feature_statistics.has_fractions()) return 0;
  const double present_count = sums.features[i].present_count;
  const double training_fraction = model.scoring.feature_statistics.missing_fractions[i];
  const double full_window_fraction =
      std::lerp(training_fraction, 1 - present_count / sums.row_count, GetFillFraction(sums));
  const double cohens_h = ComputeCohensH(training_fraction, full_window_fraction);
  return std::max(
      std::abs(cohens_h) / kFractionThreshold / GetThresholdScale(model) / GetFillFraction(sums),
      present_count == 0 ? ComputeAbsenceMagnitude(model, (1 - training_fraction) * sums.row_count)
                         : 0);
}

// If the range of feature `i` is below kMiddleBandStddevs, its low or high tail is absent. The
// magnitude scales with the smaller tail's expected row count, so a sparse binary feature may stay
// constant.
double ComputeConstancyMagnitude(const Model& model, const WindowSums& sums, std::size_t i) {
  const ScoringParameters& scoring = model.scoring;
  const WindowSums::Feature& feature = sums.features[i];
  if (!scoring.feature_statistics.has_fractions() || feature.present_count == 0) return 0;
  if (feature.max_value - feature.min_value >=
      kMiddleBandStddevs * scoring.feature_statistics.stddevs[i])
    return 0;
  const double row_count =
      feature.present_count / std::max(1 - scoring.feature_statistics.missing_fractions[i],
                                       feature.present_count / sums.row_count);
  return ComputeAbsenceMagnitude(
      model, row_count * std::min(scoring.feature_statistics.low_fractions[i],
                                  scoring.feature_statistics.high_fractions[i]));
}

// The magnitude of each kind of change in a feature, as a multiple of its threshold.
struct FeatureChange {
  std::size_t feature = 0;
  double mean_shift = 0;
  double missing_rate = 0;
  double constancy = 0;
  double category = 0;

  double max_magnitude() const { return std::max({mean_shift, missing_rate, constancy, category}); }
};

std::vector<FeatureChange> ComputeFeatureChanges(const Model& model, const WindowSums& sums) {
  std::vector<FeatureChange> changes;
  changes.reserve(model.schema.features.size());
  for (std::size_t i = 0; i < model.schema.features.size(); ++i) {
    FeatureChange& change = changes.emplace_back(i);
    change.missing_rate = ComputeMissingRateMagnitude(model, sums, i);
    if (model.schema.is_categorical(i)) {
      change.category = ComputeCategoryMagnitude(model, sums, i);
    } else {
      change.mean_shift = ComputeMeanShiftMagnitude(model, sums, i);
      change.constancy = ComputeConstancyMagnitude(model, sums, i);
    }
  }
  return changes;
}

FeatureShift ComputeFeatureShift(const Model& model, const WindowSums& sums, std::size_t i) {
  if (model.schema.is_categorical(i)) return ComputeCategoryShift(model, sums, i);
  const WindowSums::Feature& feature = sums.features[i];
  const double training_mean = model.scoring.feature_statistics.means[i];
  const double live_mean = feature.present_count > 0 ? feature.sum / feature.present_count
                                                     : std::numeric_limits<double>::quiet_NaN();
  return {.feature = i,
          .training_mean = model.encoder().DecodeValue(i, training_mean),
          .live_mean = model.encoder().DecodeValue(i, live_mean),
          .shift = (live_mean - training_mean) /
                   model.scoring.feature_statistics.GetDriftUnit(model.encoder(), i)};
}

DriftSignal MakeMeanShiftSignal(const Model& model, const WindowSums& sums,
                                const std::vector<FeatureChange>& changes) {
  const FeatureChange largest = std::ranges::max(changes, {}, &FeatureChange::mean_shift);
  return {largest.mean_shift,
          std::format("the mean of \"{}\" has moved by {:+.2f} standard deviations",
                      model.schema.features[largest.feature],
                      ComputeFeatureShift(model, sums, largest.feature).shift)};
}

// Formats the names of the features whose `magnitude` has reached its threshold.
std::string FormatDriftedFeatures(const Model& model, const WindowSums& sums,
                                  const std::vector<FeatureChange>& changes,
                                  double FeatureChange::* magnitude) {
  std::vector<std::size_t> features;
  for (const FeatureChange& change : changes) {
    if (change.*magnitude * GetFillFraction(sums) >= 1) features.push_back(change.feature);
  }
  return model.schema.FormatFeatureNames(features);
}

DriftSignal MakeMissingRateSignal(const Model& model, const WindowSums& sums,
                                  const std::vector<FeatureChange>& changes) {
  const FeatureChange largest = std::ranges::max(changes, {}, &FeatureChange::missing_rate);
  if (largest.missing_rate == 0) return {};
  return {
      largest.missing_rate,
      std::format("the fraction of {} values has changed in {}, most from {:.0f}% to {:.0f}%",
                  model.schema.encoding(largest.feature).sentinels.empty() ? "missing"
                                                                           : "missing or sentinel",
                  FormatDriftedFeatures(model, sums, changes, &FeatureChange::missing_rate),
                  100 * model.scoring.feature_statistics.missing_fractions[largest.feature],
                  100 * (1 - sums.features[largest.feature].present_count / sums.row_count))};
}

DriftSignal MakeConstancySignal(const Model& model, const WindowSums& sums,
                                const std::vector<FeatureChange>& changes) {
  return {std::ranges::max(changes, {}, &FeatureChange::constancy).constancy,
          std::format("the values of {} have stopped varying",
                      FormatDriftedFeatures(model, sums, changes, &FeatureChange::constancy))};
}

// The description names no category, so that it is safe to log.
DriftSignal MakeCategorySignal(const Model& model, const WindowSums& sums,
                               const std::vector<FeatureChange>& changes) {
  return {std::ranges::max(changes, {}, &FeatureChange::category).category,
          std::format("the frequencies of the categories have changed in {}",
                      FormatDriftedFeatures(model, sums, changes, &FeatureChange::category))};
}

DriftSignal MakeMovedHitsSignal(const Model& model, const DriftReport& report) {
  return {report.moved_fraction / kMovedHitsThreshold / GetThresholdScale(model),
          std::format("{:.0f}% of the hits have moved to other regions of the map",
                      100 * report.moved_fraction)};
}

DriftSignal MakeAlarmRateSignal(const Model& model, const DriftReport& report) {
  return {(report.alarm_rate - report.expected_alarm_rate) /
              (kAlarmRateThreshold + report.expected_alarm_rate) / GetThresholdScale(model),
          std::format("{:.3g}% of the rows were flagged, where {:.3g}% were expected",
                      100 * report.alarm_rate, 100 * report.expected_alarm_rate)};
}

void SetVerdict(std::vector<DriftSignal> signals, double fill_fraction, DriftReport& report) {
  std::ranges::stable_sort(signals, std::greater(), &DriftSignal::magnitude);
  const DriftSignal& strongest = signals.front();
  report.magnitude = strongest.magnitude * fill_fraction;
  if (report.magnitude >= 1) {
    report.verdict = DriftVerdict::kDrifted;
    for (const DriftSignal& signal : signals) {
      if (signal.magnitude * fill_fraction >= 1)
        report.summary += (report.summary.empty() ? "" : "; ") + signal.description;
    }
  } else if (report.row_count >= kMinRowsForStableVerdict && strongest.magnitude < 1) {
    report.verdict = DriftVerdict::kStable;
    report.summary =
        std::format("the last {} rows are consistent with the training rows", report.row_count);
  } else {
    report.summary =
        std::format("{} rows have been counted, which is too few for a verdict", report.row_count);
  }
}

}  // namespace

absl::StatusOr<DriftReport> MeasureDrift(const Model& model, const DriftWindow& window) {
  SOM_RETURN_IF_ERROR(CheckHasCalibration(model));
  const WindowSums sums = window.ComputeSums(model);
  DriftReport report{.row_count = sums.row_count, .live_hits = sums.hits};
  if (report.row_count == 0) {
    SetVerdict({DriftSignal{}}, 0, report);
    return report;
  }
  const auto row_count = static_cast<double>(report.row_count);
  report.alarm_rate = sums.alarm_count / row_count;
  report.expected_alarm_rate = sums.expected_alarm_count / row_count;

  report.cells = ComputeCellShifts(model, sums);
  report.moved_fraction = ComputeMovedFraction(model.grid, report.cells);
  KeepLargestItems(report.cells, [](const CellShift& shift) {
    return std::abs(shift.live_fraction - shift.training_fraction);
  });

  std::vector<FeatureChange> changes = ComputeFeatureChanges(model, sums);
  SetVerdict(
      {MakeMovedHitsSignal(model, report), MakeAlarmRateSignal(model, report),
       MakeMeanShiftSignal(model, sums, changes), MakeMissingRateSignal(model, sums, changes),
       MakeConstancySignal(model, sums, changes), MakeCategorySignal(model, sums, changes)},
      GetFillFraction(sums), report);

  KeepLargestItems(changes, &FeatureChange::max_magnitude);
  for (const FeatureChange& change : changes) {
    if (change.max_magnitude() >= 0.5)
      report.features.push_back(ComputeFeatureShift(model, sums, change.feature));
  }
  return report;
}

}  // namespace som
