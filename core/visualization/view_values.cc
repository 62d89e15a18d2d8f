#include "core/visualization/view_values.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/base/cancellation.h"
#include "core/base/limits.h"
#include "core/clustering/clustering.h"
#include "core/features/row_batch.h"
#include "core/util/status.h"

namespace som {
namespace {

using ValueVector = std::vector<double>;

ValueVector TransformCells(const Model& model, auto get_value) {
  return {std::from_range, std::views::iota(0, static_cast<int>(model.grid.cell_count())) |
                               std::views::transform(get_value)};
}

absl::StatusOr<ValueVector> ComputeUMatrix(const Model& model, const std::stop_token& stop) {
  ValueVector means(model.grid.cell_count());
  for (const auto [cell, mean] : std::views::enumerate(means)) {
    SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
    const std::vector<int> neighbours = model.grid.GetNeighbours(cell);
    for (const int neighbour : neighbours) {
      mean += ComputeDistance(model.metric, model.cells[cell], model.cells[neighbour]) /
              neighbours.size();
    }
  }
  return means;
}

absl::StatusOr<ValueVector> GetLabelIndices(const Model& model) {
  if (model.labels.names.empty()) {
    return FailedPreconditionErrorf("the model has no labels; train it with a label for each row");
  }
  return TransformCells(model, [&](int cell) {
    const std::int32_t label = model.labels.majority_labels[cell];
    return label == kNoLabel ? kNoValue : label;
  });
}

absl::StatusOr<ValueVector> GetTrainingCurve(const Model& model) {
  if (model.training.epochs.empty()) {
    return FailedPreconditionErrorf(
        "the model has no training curve: it was imported, or trained for 0 epochs");
  }
  return ValueVector(std::from_range, model.training.epochs |
                                          std::views::transform(&EpochSummary::quantization_error));
}

}  // namespace

absl::StatusOr<std::vector<double>> ComputeViewValues(const Model& model,
                                                      const ViewRequest& request,
                                                      const std::stop_token& stop) {
  switch (request.view) {
    case View::kUMatrix:
      return ComputeUMatrix(model, stop);
    case View::kHits:
      SOM_RETURN_IF_ERROR(CheckHasHits(model));
      return model.hits;
    case View::kPlane: {
      SOM_ASSIGN_OR_RETURN(const std::size_t feature, FindFeatureIndex(model, request.feature));
      return ComputeComponentPlane(model, feature);
    }
    case View::kErrors:
      SOM_RETURN_IF_ERROR(CheckHasHits(model));
      return TransformCells(model, [&](int cell) {
        return model.hits[cell] > 0 ? model.cell_errors[cell] : kNoValue;
      });
    case View::kLabels:
      return GetLabelIndices(model);
    case View::kClusters: {
      SOM_ASSIGN_OR_RETURN(const Clustering clustering,
                           FindClusters(model, request.cluster_count, stop));
      return ValueVector(std::from_range, clustering.cell_clusters);
    }
    case View::kTrainingCurve:
      return GetTrainingCurve(model);
    case View::kLiveHits:
      return request.live_hits;
  }
  std::unreachable();
}

absl::StatusOr<std::size_t> FindFeatureIndex(const Model& model, const std::string& name) {
  const std::vector<std::string>& features = model.schema.features;
  const auto indices = FindColumnIndices({&name, 1}, features);
  if (!indices.ok()) {
    return InvalidArgumentErrorf(
        "feature must be one of the model's features, such as {:?}; got {:?}", features.front(),
        name.substr(0, kMaxNameBytes));
  }
  return indices->front();
}

std::vector<double> ComputeComponentPlane(const Model& model, std::size_t feature) {
  const FeatureEncoder encoder = model.encoder();
  if (model.schema.is_categorical(feature)) {
    return TransformCells(model, [&](int cell) {
      const ValueVector fractions = encoder.DecodeCategoryFractions(feature, model.cells[cell]);
      return static_cast<double>(std::ranges::max_element(fractions) - fractions.begin());
    });
  }
  return TransformCells(
      model, [&](int cell) { return encoder.DecodeValue(feature, model.cells[cell][feature]); });
}

}  // namespace som
