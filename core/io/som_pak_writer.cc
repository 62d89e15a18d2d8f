#include <algorithm>
#include <format>
#include <iterator>
#include <ranges>
#include <utility>

#include "core/base/cancellation.h"
#include "core/io/som_pak.h"
#include "core/io/som_pak_keywords.h"
#include "core/util/status.h"

namespace som {
namespace {

// Encodes `name` as a single token. '=' is encoded because SOM_PAK uses it for options.
std::string PercentEncode(std::string_view name) {
  std::string token;
  for (const unsigned char byte : name) {
    if (byte <= ' ' || byte == 0x7f || byte == '%' || byte == '=') {
      token += std::format("%{:02X}", byte);
    } else {
      token += static_cast<char>(byte);
    }
  }
  return token;
}

auto GetFeatureIndices(const Model& model) {
  return std::views::iota(0UZ, model.schema.features.size());
}

bool HasLogTransform(const Model& model, std::size_t feature) {
  return model.schema.encoding(feature).transform() == Transform::kLog;
}

std::vector<std::size_t> SelectFeatures(const Model& model, auto predicate) {
  return {std::from_range, GetFeatureIndices(model) | std::views::filter(predicate)};
}

// Returns the `#somd` line `key`, with one number per feature.
std::string FormatFeatureValues(const Model& model, std::string_view key, auto get_value) {
  std::string line = std::format("{} {}", som_pak::kExtensionPrefix, key);
  for (const std::size_t f : GetFeatureIndices(model)) line += std::format(" {}", get_value(f));
  return line + '\n';
}

// Returns the empty string for a model without log transforms.
std::string FormatLogTransforms(const Model& model) {
  const auto has_log = [&](std::size_t f) { return HasLogTransform(model, f); };
  if (std::ranges::none_of(GetFeatureIndices(model), has_log)) return "";
  const Scaler& scaler = model.scaler;
  const auto get_center = [&](std::size_t f) {
    return has_log(f) ? model.schema.encoding(f).log_center / scaler.gains[f] + scaler.origins[f]
                      : 0;
  };
  const auto get_scale = [&](std::size_t f) {
    return model.schema.encoding(f).log_scale / scaler.gains[f];
  };
  return "# Where log_scale > 0, first replace the value with sign(d) * ln(1 + |d| / log_scale),\n"
         "# where d = value - log_centre.\n" +
         FormatFeatureValues(model, "log_centres", get_center) +
         FormatFeatureValues(model, "log_scales", get_scale);
}

std::string FormatCodHeader(const Model& model) {
  const Grid& grid = model.grid;
  const bool is_bubble = model.training.config.neighbourhood == NeighbourhoodShape::kBubble;
  std::string names;
  for (const std::string& name : model.schema.features) names += " " + PercentEncode(name);
  std::string text =
      std::format("{} {} {} {} {}\n{}{}\n", model.schema.features.size(),
                  som_pak::kLatticeKeywords.at(std::to_underlying(grid.lattice)), grid.width,
                  grid.height, is_bubble ? "bubble" : "gaussian", som_pak::kNamesPrefix, names);
  text += std::format(
      "# Distances are measured between scaled values: (value - centre) * factor.\n"
      "{0} metric {1}\n{0} wrap {2}\n{0} scaling {3}\n",
      som_pak::kExtensionPrefix, som_pak::kMetricKeywords.at(std::to_underlying(model.metric)),
      som_pak::kWrapKeywords.at(grid.wrap_x + 2 * grid.wrap_y),
      som_pak::kScalingKeywords.at(std::to_underlying(model.scaler.kind)));
  const FeatureEncoder encoder = model.encoder();
  text += FormatFeatureValues(model, "centres", [&](std::size_t f) -> double {
    return HasLogTransform(model, f) ? model.scaler.shifts[f] : encoder.DecodeValue(f, 0);
  });
  text += FormatFeatureValues(model, "factors",
                              [&](std::size_t f) { return encoder.GetUnitLength(f); });
  return text + FormatLogTransforms(model);
}

std::vector<std::string> GetExportWarnings(const Model& model) {
  std::vector<std::string> warnings;
  warnings.emplace_back(
      "a SOM_PAK codebook stores no hits, label fractions, calibration or training record, so it "
      "cannot score rows until it is recalibrated; somd's native format stores all of them");
  const auto has_different_slope = [&](std::size_t f) {
    return model.scaler.GetSlope(f) != model.scaler.GetSlope(0);
  };
  const std::vector<std::size_t> log_features =
      SelectFeatures(model, [&](std::size_t f) { return HasLogTransform(model, f); });
  if (!log_features.empty()) {
    warnings.push_back(std::format(
        "the map was trained on the logarithm of {}, and other programs will find different BMUs "
        "unless you first transform and scale its cells and your rows as the file's comments "
        "describe",
        model.schema.FormatFeatureNames(log_features)));
  } else if (std::ranges::any_of(GetFeatureIndices(model), has_different_slope)) {
    warnings.emplace_back(
        "the map was trained on scaled features, and other programs will find different BMUs "
        "unless you first multiply its cells and your rows by the \"#somd factors\" line");
  }
  const std::vector<std::size_t> sentinel_features = SelectFeatures(
      model, [&](std::size_t f) { return !model.schema.encoding(f).sentinels.empty(); });
  if (!sentinel_features.empty()) {
    warnings.push_back(std::format(
        "a SOM_PAK codebook cannot store the sentinel values of {}, so every program, including "
        "somd, will treat them as measurements and find different BMUs",
        model.schema.FormatFeatureNames(sentinel_features)));
  }
  if (model.metric != Metric::kEuclidean) {
    warnings.push_back(std::format(
        "the map uses the {} metric; other programs assume the Euclidean one and will find "
        "different BMUs",
        som_pak::kMetricKeywords.at(std::to_underlying(model.metric))));
  }
  if (model.grid.wrap_x || model.grid.wrap_y) {
    warnings.emplace_back(
        "the map wraps (wrap_x or wrap_y), but other programs will treat it as planar");
  }
  const auto needs_encoding = [](const std::string& name) { return PercentEncode(name) != name; };
  if (std::ranges::any_of(model.schema.features, needs_encoding) ||
      std::ranges::any_of(model.labels.names, needs_encoding)) {
    warnings.emplace_back(
        "some names are percent-encoded, such as %20 for a space, and other programs will not "
        "decode them");
  }
  return warnings;
}

}  // namespace

absl::StatusOr<CodFile> ExportCod(const Model& model, const std::stop_token& stop) {
  for (const auto [feature, name] : std::views::enumerate(model.schema.features)) {
    if (!model.schema.is_categorical(feature)) continue;
    return FailedPreconditionErrorf(
        "a SOM_PAK codebook cannot store the categorical feature {:?}; export the model in somd's "
        "native format, or train it on numeric columns only",
        name);
  }
  std::string text = FormatCodHeader(model);
  for (std::size_t cell = 0; cell < model.cells.row_count(); ++cell) {
    SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
    for (const std::size_t f : GetFeatureIndices(model)) {
      std::format_to(std::back_inserter(text), "{} ",
                     model.encoder().DecodeValue(f, model.cells[cell][f]));
    }
    text.pop_back();
    if (!model.labels.names.empty() && model.labels.majority_labels[cell] != kNoLabel) {
      text += " " + PercentEncode(model.labels.names[model.labels.majority_labels[cell]]);
    }
    text += '\n';
  }
  return CodFile{.text = std::move(text), .warnings = GetExportWarnings(model)};
}

}  // namespace som
