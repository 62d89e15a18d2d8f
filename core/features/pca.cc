#include "core/features/pca.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>

#include "core/base/random.h"
#include "core/base/row_sampling.h"
#include "core/features/column_statistics.h"
#include "core/simd/distance_table.h"

namespace som {
namespace {

// Eigen is column-major and Matrix is row-major, so the result is a view of the transpose.
Eigen::Map<Eigen::MatrixXf> MapAsColumns(Matrix& matrix) {
  return {matrix.values().data(), static_cast<Eigen::Index>(matrix.width()),
          static_cast<Eigen::Index>(matrix.row_count())};
}

Matrix Transpose(const Matrix& matrix) { return PackedMatrix::FromColumns(matrix).ToRows(); }

// Mean-centered rows, weighted so that their outer products sum to the covariance matrix. Values
// are divided by `scale` to prevent overflow and underflow.
struct CenteredSample {
  Matrix mean;
  Matrix rows;
  float scale = 1;
  ShardRange<std::size_t> shard;  // Range of `rows` within the sample of all ranks.
};

CenteredSample DrawCenteredSample(const Matrix& rows, std::span<const float> weights,
                                  const Communicator& communicator) {
  const std::size_t width = rows.width();
  const ShardRange shard = communicator.ComputeShardRange(rows.row_count());
  const std::vector<std::uint32_t> row_indices = SampleStratifiedIndices(
      std::min(shard.total, std::clamp<std::size_t>(800'000 / width, 256, 5000)), shard);
  CenteredSample sample{.mean = Matrix(1, width),
                        .rows = GatherRows(rows, row_indices),
                        .shard = communicator.ComputeShardRange(row_indices.size())};
  std::vector<float> sample_weights;
  sample_weights.reserve(row_indices.size());
  double total_weight = 0;
  for (const std::uint32_t row : row_indices) {
    total_weight += sample_weights.emplace_back(weights.empty() ? 1 : weights[row]);
  }
  communicator.AllReduceScalars(total_weight);

  ColumnSums column_sums(width);
  AddToColumnSums(sample.rows.values(), sample_weights, column_sums);
  AllReduceColumnSums(communicator, column_sums);
  sample.scale = 1e-30F;
  for (std::size_t i = 0; i < width; ++i) {
    if (column_sums.weights[i] == 0) continue;
    sample.mean[0][i] = static_cast<float>(column_sums.sums[i] / column_sums.weights[i]);
    sample.scale = std::max(sample.scale, column_sums.maxima[i] - column_sums.minima[i]);
  }
  const std::span<const float> mean = sample.mean[0];
  for (std::size_t r = 0; r < row_indices.size(); ++r) {
    const float factor =
        static_cast<float>(std::sqrt(sample_weights[r] / total_weight)) / sample.scale;
    const std::span<float> row = sample.rows[r];
    for (std::size_t i = 0; i < width; ++i) {
      const float value = (row[i] - mean[i]) * factor;
      row[i] = std::isnan(value) ? 0 : value;
    }
  }
  if (row_indices.empty())
    sample.rows = Matrix(1, width);  // A zero row does not affect the products.
  return sample;
}

void OrthonormalizeRows(Matrix& rows) {
  auto columns = MapAsColumns(rows);
  const Eigen::HouseholderQR<Eigen::MatrixXf> qr(columns);
  columns = qr.householderQ() * Eigen::MatrixXf::Identity(columns.rows(), columns.cols());
}

// Returns an orthonormal basis (as rows) of the leading principal subspace, computed by randomized
// subspace iteration.
Matrix ComputeLeadingSubspace(const CenteredSample& sample, const Communicator& communicator) {
  const ShardRange<std::size_t>& shard = sample.shard;
  const PackedMatrix features = PackedMatrix::FromColumns(sample.rows);
  Matrix random_projection(std::min(kMaxAxes, shard.total), sample.rows.row_count());
  Random random(0);
  for (std::size_t axis = 0; axis < random_projection.row_count(); ++axis) {
    for (std::size_t row = 0; row < shard.total; ++row) {
      const auto coefficient = static_cast<float>(random.NextDouble() - 0.5);
      if (shard.contains(row)) random_projection[axis][row - shard.first] = coefficient;
    }
  }
  Matrix basis = ComputeDotProducts(random_projection, features);
  communicator.AllReduceSum(basis.values());
  basis = ComputeDotProducts(
      Transpose(ComputeDotProducts(sample.rows, PackedMatrix::FromRows(basis))), features);
  communicator.AllReduceSum(basis.values());
  OrthonormalizeRows(basis);
  return basis;
}

}  // namespace

PrincipalAxes ComputePrincipalAxes(const Matrix& rows, std::span<const float> weights,
                                   const Communicator& communicator) {
  CenteredSample sample = DrawCenteredSample(rows, weights, communicator);
  const bool uses_subspace = rows.width() > kMaxAxes;
  const Matrix basis = uses_subspace ? ComputeLeadingSubspace(sample, communicator) : Matrix();
  if (uses_subspace) sample.rows = ComputeDotProducts(sample.rows, PackedMatrix::FromRows(basis));

  const PackedMatrix coordinates = PackedMatrix::FromColumns(sample.rows);
  Matrix covariance = ComputeDotProducts(coordinates.ToRows(), coordinates);
  communicator.AllReduceSum(covariance.values());
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> solver(MapAsColumns(covariance));
  PrincipalAxes result{.mean = std::move(sample.mean), .axes = std::move(covariance)};
  MapAsColumns(result.axes) = solver.eigenvectors().rowwise().reverse();
  if (uses_subspace)
    result.axes = ComputeDotProducts(result.axes, PackedMatrix::FromColumns(basis));

  for (const float variance : solver.eigenvalues().reverse()) {
    result.standard_deviations.push_back(sample.scale * std::sqrt(std::max(variance, 0.0F)));
  }
  return result;
}

}  // namespace som
