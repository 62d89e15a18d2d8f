#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/table/column_selection.h"
#include "som/v1/rows.pb.h"

namespace som::client {

// Prefix for a feature name that collides with a fixed column of `som cells`.
inline constexpr std::string_view kFeaturePrefix = "feature_";

// Reads the columns `features` into `cells` from a table with one cell per row, such as the output
// of `som cells`. The table may lack categorical features, since training may exclude them.
absl::Status ReadInitialCodebook(const std::string& path, const FeatureList& features,
                                 v1::Rows& cells);

}  // namespace som::client
