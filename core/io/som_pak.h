#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/model.h"

namespace som {

// SOM_PAK codebook (.cod) files: a header line, then one line per cell with its values and label.
//
// Values are in original units. The format has no fields for scaling, transforms, metric or
// wrapping, so these are written as `#somd` comment lines, which ImportCod parses and other
// programs ignore.

struct CodFile {
  std::string text;
  std::vector<std::string> warnings;  // Information that the format cannot represent.
};

// Returns FAILED_PRECONDITION if `model` has a categorical feature.
absl::StatusOr<CodFile> ExportCod(const Model& model, const std::stop_token& stop);
inline CodFile ExportCod(const Model& model) { return ExportCod(model, {}).value(); }

// The result passes ValidateModel and supports BMU lookups. It has no hits or calibration, and
// `training.warnings` reports that. Errors include the line number. Memory use is linear in the
// size of `text`.
absl::StatusOr<Model> ImportCod(std::string_view text, const std::stop_token& stop = {});

}  // namespace som
