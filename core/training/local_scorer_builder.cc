#include "core/training/local_scorer_builder.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/base/parallel.h"
#include "core/base/row_sampling.h"
#include "core/model/neighbourhood.h"
#include "core/simd/vector_ops.h"

namespace som {
namespace {

constexpr std::size_t kRegionsPerSide = 4;
constexpr std::size_t kRegionCount = kRegionsPerSide * kRegionsPerSide;

// Longer residuals are clipped to this quantile, so that anomalies do not inflate the variances.
constexpr double kClipQuantile = 0.9;
// The minimum residual, as a fraction of the cells' spread. Without it, discrete rows, which equal
// their BMUs, would have rounding noise as their variance.
constexpr double kMinRelativeResidual = 1e-3;

// A cell's variances are shrunk toward the pooled ones with a prior weight of kPriorRowCount rows,
// and then raised by kVarianceFloor times those. The pooled ones are shrunk toward their mean by
// the same fraction.
constexpr float kPriorRowCount = 20;
constexpr float kVarianceFloor = 0.1F;
// A region's covariance is shrunk toward the global one by at least kMinShrinkage, and the global
// one toward an isotropic one by kSphereFraction.
constexpr float kMinShrinkage = 0.1F;
constexpr float kSphereFraction = 0.05F;

// The mean of the isolation term, where each of the two norms has a mean of 1. A larger value
// improves the ranking if the training rows contain anomalies, and a smaller one otherwise.
constexpr double kIsolationMean = 2.2;
// The means of the terms are estimated from at most kMaxTermRowCount rows, each capped at
// kTermCapQuantile.
constexpr std::size_t kMaxTermRowCount = 2048;
constexpr double kTermCapQuantile = 0.95;

using RowMajorMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

float ComputeQuantile(std::vector<float> values, double fraction) {
  const auto nth = values.begin() + std::lround(fraction * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

double ComputeCappedMean(const std::vector<float>& values) {
  const float cap = ComputeQuantile(values, kTermCapQuantile);
  double sum = 0;
  for (const float value : values) sum += std::min(value, cap);
  return sum / static_cast<double>(values.size());
}

std::vector<std::uint32_t> AssignRegions(const Grid& grid) {
  std::vector<std::uint32_t> regions(grid.cell_count());
  for (std::size_t cell = 0; cell < regions.size(); ++cell) {
    regions[cell] = cell / grid.width * kRegionsPerSide / grid.height * kRegionsPerSide +
                    cell % grid.width * kRegionsPerSide / grid.width;
  }
  return regions;
}

// Returns the factor by which the feature weights have scaled each dimension. Dividing by it
// keeps the variances from cancelling the weights.
std::vector<float> GetWeightFactors(const Model& model) {
  std::vector<float> factors(model.cells.width(), 1);
  for (const auto [feature, weight] : std::views::enumerate(model.training.feature_weights)) {
    const FeatureEncoding& encoding = model.schema.encoding(feature);
    factors[feature] =
        static_cast<float>(model.metric == Metric::kManhattan ? weight : std::sqrt(weight));
    std::fill_n(factors.begin() + encoding.first_indicator, encoding.indicator_count(),
                factors[feature]);
  }
  return factors;
}

Matrix SubtractSums(const Matrix& total, Matrix part) {
  std::ranges::transform(total.values(), part.values(), part.values().begin(), std::minus());
  return part;
}

// Returns W such that |r x W| is the Mahalanobis norm of r in `covariance`. The norm is multiplied
// by a root of the volume, so that a sparse region does not make all of its rows score as normal.
RowMajorMatrix ComputeWhitening(const RowMajorMatrix& covariance, float mean_variance,
                                std::size_t dimension_count) {
  const Eigen::LLT<RowMajorMatrix> cholesky(covariance);
  const RowMajorMatrix identity = RowMajorMatrix::Identity(covariance.rows(), covariance.cols());
  if (cholesky.info() != Eigen::Success) return identity / std::sqrt(mean_variance);
  const float log_volume =
      (cholesky.matrixLLT().diagonal().array().square() / mean_variance).log().sum();
  return cholesky.matrixU().solve(identity) *
         std::exp(log_volume / (4.0F * static_cast<float>(dimension_count)));
}

}  // namespace

LocalScorerBuilder::LocalScorerBuilder(const Model& model, const CalibrationSet& set,
                                       const Communicator& communicator)
    : model_(model),
      set_(set),
      communicator_(communicator),
      implication_miner_(model.schema, set.rows, communicator),
      weights_(set.weights),
      scorer_{.penalties = model.scoring.combined.penalties} {
  const double mean_weight = std::reduce(model.hits.begin(), model.hits.end()) /
                             static_cast<double>(communicator.AllReduceCount(set.size()));
  for (float& weight : weights_) weight = static_cast<float>(weight / mean_weight);
  const auto features = std::views::iota(0UZ, model.schema.features.size());
  if (features.size() <= kMaxWhitenedWidth && !std::ranges::all_of(features, [&](std::size_t i) {
        return model.schema.is_categorical(i);
      })) {
    scorer_.regions = AssignRegions(model.grid);
  }
  ComputeResiduals();

  for (std::size_t fold = 0; fold < set.fold_count; ++fold)
    region_sums_.push_back(SumProductsByRegion(set.ListFold(fold)));
  Matrix total = SumProductsByRegion({});
  for (const Matrix& sums : region_sums_) AddScaledVector(1, sums.values(), total.values().data());
  region_sums_.push_back(std::move(total));
  cell_sums_ = SumSquaresByCell(
      std::vector(std::from_range, std::views::iota(0U, static_cast<std::uint32_t>(set.size()))));

  FitVariances(cell_sums_, region_sums_.back(), scorer_);
  scorer_.implications = implication_miner_.FindImplications({});
  FitTermWeights();
}

LocalScorer LocalScorerBuilder::BuildWithoutFold(std::size_t fold) const {
  const std::vector<std::uint32_t> row_indices = set_.ListFold(fold);
  LocalScorer scorer{.regions = scorer_.regions,
                     .penalties = scorer_.penalties,
                     .diagonal_weight = scorer_.diagonal_weight,
                     .regional_weight = scorer_.regional_weight,
                     .isolation_weight = scorer_.isolation_weight,
                     .implications = implication_miner_.FindImplications(row_indices)};
  FitVariances(SubtractSums(cell_sums_, SumSquaresByCell(row_indices)),
               SubtractSums(region_sums_.back(), region_sums_[fold]), scorer);
  return scorer;
}

void LocalScorerBuilder::ComputeResiduals() {
  const std::vector<float> weight_factors = GetWeightFactors(model_);
  const std::size_t width = model_.cells.width();
  residuals_.Reshape(set_.size(), width);
  std::vector<float> norms(set_.size());
  ParallelFor(set_.size(), 2 * width, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) {
      const std::span<float> residual = residuals_[row];
      const std::span<const float> values = set_.rows[row];
      const std::span<const float> cell = model_.cells[set_.bmus[row]];
      for (std::size_t i = 0; i < width; ++i)
        residual[i] = (values[i] - cell[i]) / weight_factors[i];
      norms[row] = Eigen::Map<const Eigen::VectorXf>(residual.data(), width).norm();
    }
  });
  const double spread = ComputeDistance(Metric::kEuclidean, model_.cells[0],
                                        model_.cells[model_.cells.row_count() - 1]);
  const double min_norm = spread > 0 ? kMinRelativeResidual * spread : 1;
  const double max_norm =
      std::clamp<double>(ComputeQuantile(communicator_.AllGatherFlat(norms), kClipQuantile),
                         std::clamp(min_norm, 1e-18, 1e18), 1e18);
  unit_ = max_norm / std::sqrt(static_cast<double>(width));
  ParallelFor(set_.size(), width, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) {
      const auto factor =
          static_cast<float>(max_norm / std::max<double>(norms[row], max_norm) / unit_);
      for (float& value : residuals_[row]) value *= factor;
    }
  });
}

// Returns per cell the weighted sum of the squares of each dimension, followed by the weight.
Matrix LocalScorerBuilder::SumSquaresByCell(std::span<const std::uint32_t> row_indices) const {
  const std::size_t width = residuals_.width();
  Matrix sums(model_.cells.row_count(), width + 1);
  for (const std::uint32_t row : row_indices) {
    const std::span<float> cell_sums = sums[set_.bmus[row]];
    const std::span<const float> residual = residuals_[row];
    const float weight = weights_[row];
    for (std::size_t i = 0; i < width; ++i) cell_sums[i] += weight * residual[i] * residual[i];
    cell_sums[width] += weight;
  }
  communicator_.AllReduceSum(sums.values());
  return sums;
}

// Returns per region the lower triangle of the weighted sum of outer products, as a row-major
// square matrix over the features' own dimensions, followed by the weight.
Matrix LocalScorerBuilder::SumProductsByRegion(std::span<const std::uint32_t> row_indices) const {
  if (scorer_.regions.empty()) return {0, 1};
  const std::size_t width = model_.schema.features.size();
  Matrix sums(kRegionCount, width * width + 1);
  std::vector<std::vector<std::uint32_t>> members(kRegionCount);
  for (const std::uint32_t row : row_indices)
    members[scorer_.regions[set_.bmus[row]]].push_back(row);
  ParallelFor(kRegionCount, row_indices.size() * width * width / (4 * kRegionCount),
              [&](std::size_t begin, std::size_t end) {
                for (std::size_t region = begin; region < end; ++region) {
                  if (members[region].empty()) continue;
                  RowMajorMatrix rows(members[region].size(), width);
                  for (const auto [i, row] : std::views::enumerate(members[region])) {
                    rows.row(i) =
                        Eigen::Map<const Eigen::RowVectorXf>(residuals_[row].data(), width) *
                        std::sqrt(weights_[row]);
                    sums[region].back() += weights_[row];
                  }
                  Eigen::Map<RowMajorMatrix>(sums[region].data(), width, width)
                      .selfadjointView<Eigen::Lower>()
                      .rankUpdate(rows.transpose());
                }
              });
  communicator_.AllReduceSum(sums.values());
  return sums;
}

void LocalScorerBuilder::FitVariances(Matrix cell_sums, const Matrix& region_sums,
                                      LocalScorer& scorer) const {
  const FeatureSchema& schema = model_.schema;
  const std::size_t width = model_.cells.width();
  std::vector<float> pooled(width + 1);
  for (std::size_t cell = 0; cell < cell_sums.row_count(); ++cell)
    AddScaledVector(1, cell_sums[cell], pooled.data());
  const float row_count = std::max(pooled.back(), 1.0F);
  pooled.pop_back();
  const float mean_variance =
      std::max(std::reduce(pooled.begin(), pooled.end()) / (row_count * width), 0.01F);
  for (float& variance : pooled)
    variance = std::lerp(std::max(variance, 0.0F) / row_count, mean_variance, kVarianceFloor);

  // An indicator is nearly constant within a cell. Whitening it would make any other category an
  // anomaly, so it keeps the mean variance.
  std::vector<std::size_t> indicators(std::from_range, std::views::iota(0UZ, width));
  std::erase_if(indicators, [&](std::size_t i) { return !schema.is_indicator(i); });
  const auto inverse_unit = static_cast<float>(1 / unit_);
  SmoothOverNeighbourhood(model_.grid, {.sigma = 1}, cell_sums);
  scorer.inverse_stddevs.Reshape(cell_sums.row_count(), width);
  ParallelFor(cell_sums.row_count(), 3 * width, [&](std::size_t begin, std::size_t end) {
    for (std::size_t cell = begin; cell < end; ++cell) {
      const std::span<const float> sums = cell_sums[cell];
      const std::span<float> inverse_stddevs = scorer.inverse_stddevs[cell];
      const float sum_factor = 1 / (std::max(sums.back(), 0.0F) + kPriorRowCount);
      const float pooled_factor = kPriorRowCount * sum_factor + kVarianceFloor;
      for (std::size_t i = 0; i < width; ++i) {
        inverse_stddevs[i] =
            inverse_unit / std::sqrt(std::abs(sums[i]) * sum_factor + pooled[i] * pooled_factor);
      }
      for (const std::size_t i : indicators)
        inverse_stddevs[i] = inverse_unit / std::sqrt(mean_variance);
    }
  });
  if (scorer.regions.empty()) return;

  const auto size = static_cast<Eigen::Index>(schema.features.size());
  std::erase_if(indicators, [&](std::size_t i) { return i >= schema.features.size(); });
  const auto numeric_count = static_cast<float>(size - indicators.size());
  const auto get_products = [&](std::size_t region) {
    return Eigen::Map<const RowMajorMatrix>(region_sums[region].data(), size, size);
  };
  // With too few rows for a covariance, the prior is isotropic.
  const float sphere_fraction = row_count > 5 * numeric_count ? kSphereFraction : 1;
  RowMajorMatrix prior = RowMajorMatrix::Identity(size, size) * (sphere_fraction * mean_variance);
  for (std::size_t region = 0; region < kRegionCount; ++region)
    prior += get_products(region) * ((1 - sphere_fraction) / row_count);

  scorer.whitening.Reshape(kRegionCount * size, size);
  ParallelFor(kRegionCount, 1000 + size * size * size / 2, [&](std::size_t begin, std::size_t end) {
    for (std::size_t region = begin; region < end; ++region) {
      const float member_count = std::max(region_sums[region].back(), 0.0F);
      const float prior_row_count = 2 * numeric_count + 10;
      const float shrinkage =
          std::max(prior_row_count / (member_count + prior_row_count), kMinShrinkage);
      RowMajorMatrix covariance =
          get_products(region) * ((1 - shrinkage) / std::max(member_count, 1.0F)) +
          prior * shrinkage;
      for (const std::size_t i : indicators) {
        covariance.row(i).setZero();
        covariance.col(i).setZero();
        covariance(i, i) = mean_variance;
      }
      Eigen::Map<RowMajorMatrix>(scorer.whitening[region * size].data(), size, size) =
          ComputeWhitening(covariance, mean_variance, width) * inverse_unit;
    }
  });
}

void LocalScorerBuilder::FitTermWeights() {
  const ShardRange range = communicator_.ComputeShardRange(set_.size());
  std::vector<float> diagonal_norms;
  std::vector<float> regional_norms;
  std::vector<float> penalties;
  for (const std::uint32_t row :
       SampleStratifiedIndices(std::min(range.total, kMaxTermRowCount), range)) {
    const auto [diagonal, regional] =
        scorer_.ComputeNorms(model_.MatchRow(set_.rows[row], set_.bmus[row], 0));
    diagonal_norms.push_back(static_cast<float>(diagonal));
    regional_norms.push_back(static_cast<float>(regional));
    penalties.push_back(scorer_.penalties[set_.bmus[row]]);
  }
  // The floors are for discrete rows, whose terms may all be 0.
  const auto compute_weight = [&](const std::vector<float>& terms, double mean, double floor) {
    return static_cast<float>(
        mean / std::max(ComputeCappedMean(communicator_.AllGatherFlat(terms)), floor));
  };
  scorer_.diagonal_weight = compute_weight(diagonal_norms, 1, 0.5);
  scorer_.regional_weight = compute_weight(regional_norms, 1, 0.5);
  const double min_penalty = model_.metric == Metric::kCosine ? unit_ * unit_ : unit_;
  scorer_.isolation_weight =
      compute_weight(penalties, kIsolationMean, std::max(min_penalty, 1e-20));
}

}  // namespace som
