#include "core/model/schema_compatibility.h"

#include <cstddef>
#include <vector>

#include "core/features/feature_permutation.h"
#include "core/util/status.h"

namespace som {

absl::Status EnforceSchemaCompatibility(const FeatureSchema& served_schema, bool allow_new_features,
                                        Model& model) {
  SOM_ASSIGN_OR_RETURN(const auto permutation,
                       AlignSchema(served_schema, allow_new_features, model.schema));
  if (!permutation) return absl::OkStatus();
  PermuteFeatures(*permutation, model.training.feature_weights);
  const std::vector<std::size_t> dimensions = ExtendToDimensions(*permutation, model.cells.width());
  PermuteFeatures(dimensions, model.cells);
  PermuteFeatures(dimensions, model.scaler);
  model.scoring.feature_statistics.Permute(dimensions);
  if (model.scoring.local) model.scoring.local->Permute(dimensions);
  return absl::OkStatus();
}

}  // namespace som
