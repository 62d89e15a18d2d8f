#include "core/visualization/html_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <functional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "core/base/cancellation.h"
#include "core/clustering/clustering.h"
#include "core/util/status.h"
#include "core/util/text.h"
#include "core/visualization/figure.h"
#include "core/visualization/svg_renderer.h"
#include "core/visualization/text_format.h"

namespace som {
namespace {

constexpr std::size_t kMaxPlanes = 48;
constexpr std::size_t kMaxWarnings = 50;
constexpr TileLimits kViewTileLimits = {.max_width = 128, .max_height = 128};
constexpr TileLimits kPlaneTileLimits = {.max_width = 48, .max_height = 48};

constexpr std::string_view kStyleSheet = R"(
body{font:15px/1.5 system-ui,sans-serif;color:#1f2328;background:#fff;max-width:1280px;
margin:0 auto;padding:24px;overflow-wrap:anywhere}
h1{margin-bottom:0}
h2{margin-top:40px;border-bottom:1px solid #d1d9e0}
p,dt,th,small{color:#59636e}
dl{display:flex;flex-wrap:wrap;gap:12px}
dl div{background:#f6f8fa;border-radius:8px;padding:12px 20px}
dd{margin:0;font-size:22px;font-weight:600}
svg{max-width:100%;height:auto}
.views,.planes{display:grid;align-items:start}
.views{grid-template-columns:repeat(auto-fill,minmax(min(480px,100%),1fr))}
.planes{grid-template-columns:repeat(auto-fill,minmax(280px,1fr))}
table{border-collapse:collapse;width:100%}
th,td{text-align:left;vertical-align:top;padding:6px 16px 6px 0;border-bottom:1px solid #e9ebee;
overflow-wrap:break-word}
i{display:inline-block;width:12px;height:12px;border-radius:3px;margin-right:8px}
)";

std::string ToHtmlText(std::string_view text, std::size_t max_width = 60) {
  return EscapeXml(TruncateToWidth(EscapeUnprintable(text), max_width));
}

std::string FormatPercent(double fraction) { return std::format("{:.1f}%", 100 * fraction); }

std::string RenderDescription(const Model& model) {
  constexpr std::array kMetricNames = {"Euclidean", "cosine", "Manhattan"};
  constexpr std::array kWrapDescriptions = {"", " The map wraps in x.", " The map wraps in y.",
                                            " The map wraps in x and y."};
  const Grid& grid = model.grid;
  return std::format("<p>{}×{} {} cells, {}, {} distances.{}</p>\n", grid.width, grid.height,
                     grid.lattice == Lattice::kHex ? "hexagonal" : "rectangular",
                     FormatCountWithNoun(model.schema.features.size(), "feature"),
                     kMetricNames.at(std::to_underlying(model.metric)),
                     kWrapDescriptions.at(grid.wrap_x + 2 * grid.wrap_y));
}

std::string RenderQualityMetrics(const Model& model) {
  const double empty_cell_count = std::ranges::count(model.hits, 0.0);
  const std::array<std::pair<std::string_view, std::string>, 4> metrics = {{
      {"Training rows", std::to_string(model.training.row_count)},
      {"Quantization error", FormatDisplayNumber(model.training.quantization_error)},
      {"Topographic error", FormatPercent(model.training.topographic_error)},
      {"Empty cells", FormatPercent(empty_cell_count / model.hits.size())},
  }};
  std::string html = "<dl>\n";
  for (const auto& [name, value] : metrics) {
    html += std::format("<div><dt>{}</dt><dd>{}</dd></div>\n", name, value);
  }
  return html + "</dl>\n";
}

std::string RenderWarnings(std::span<const std::string> warnings) {
  if (warnings.empty()) return "";
  std::string html = "<h2>Warnings</h2>\n<ul>\n";
  for (const std::string& warning : warnings | std::views::take(kMaxWarnings)) {
    html += std::format("<li>{}</li>\n", ToHtmlText(warning, 1000));
  }
  if (warnings.size() > kMaxWarnings) {
    html += std::format("<li>and {} more</li>\n", warnings.size() - kMaxWarnings);
  }
  return html + "</ul>\n";
}

// Omits views that the model has no data for.
absl::StatusOr<std::string> RenderViews(const Model& model, const Clustering& clustering,
                                        const std::stop_token& stop) {
  std::string html = "<h2>The map</h2>\n<div class=\"views\">\n";
  for (const View view : {View::kUMatrix, View::kHits, View::kClusters, View::kLabels,
                          View::kErrors, View::kTrainingCurve}) {
    const ViewRequest request{.view = view};
    const auto values =
        view == View::kClusters
            ? std::vector<double>(std::from_range, clustering.cell_clusters)
            : ComputeViewValues(model, request, stop).value_or(std::vector<double>());
    SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
    if (values.empty()) continue;
    html += view == View::kTrainingCurve
                ? RenderCurveSvg(MakeHeading("", request), values)
                : RenderMapSvg(MakeFigure(model, "", request, values, kViewTileLimits));
  }
  return html + "</div>\n";
}

std::string RenderFeatureDifference(const Model& model, const FeatureContribution& difference) {
  const auto render = [&](std::string_view marker, std::string_view observed,
                          std::string_view expected) {
    return std::format("{} {} <b>{}</b> <small>against {}</small><br>", marker,
                       ToHtmlText(model.schema.features[difference.feature]), ToHtmlText(observed),
                       ToHtmlText(expected));
  };
  if (difference.observed_category && difference.expected_category) {
    return render("◆", GetCategoryDisplayName(*difference.observed_category),
                  GetCategoryDisplayName(*difference.expected_category));
  }
  const double spread = 10 * std::abs(difference.observed - difference.expected);
  return render(difference.observed > difference.expected ? "▲" : "▼",
                FormatDisplayNumber(difference.observed, spread),
                FormatDisplayNumber(difference.expected, spread));
}

std::string RenderFeatureDifferences(const Model& model, const Cluster& cluster) {
  std::string html;
  for (const FeatureContribution& difference : cluster.features) {
    html += RenderFeatureDifference(model, difference);
  }
  return html;
}

std::string RenderClusterTable(const Model& model, const Clustering& clustering) {
  const bool has_labels = !model.labels.names.empty();
  const double total_hits = std::ranges::fold_left(model.hits, 0.0, std::plus());
  std::string html = std::format(
      "<h2>Clusters</h2>\n<table>\n<tr><th>Cluster</th><th>Hits</th><th>Cells</th>{}"
      "<th>Its mean or most common category, against all rows</th></tr>\n",
      has_labels ? "<th>Most common label</th>" : "");
  for (const auto [index, cluster] : std::views::enumerate(clustering.clusters)) {
    html += std::format(
        "<tr><td><i style=\"background:{}\"></i>{}</td><td>{} <small>{}</small></td><td>{}</td>{}"
        "<td>{}</td></tr>\n",
        FormatHexColor(GetCategoryColor(index)), index, FormatDisplayNumber(cluster.hits),
        FormatPercent(cluster.hits / total_hits), cluster.cell_count,
        has_labels ? std::format("<td>{}</td>", ToHtmlText(cluster.label)) : "",
        RenderFeatureDifferences(model, cluster));
  }
  return html + "</table>\n";
}

std::vector<double> ComputeDimensionVariances(const Matrix& cells) {
  std::vector<double> means(cells.width());
  std::vector<double> variances(cells.width());
  for (std::size_t cell = 0; cell < cells.row_count(); ++cell) {
    for (std::size_t i = 0; i < cells.width(); ++i) {
      const double offset = cells[cell][i] - cells[0][i];
      means[i] += offset / cells.row_count();
      variances[i] += offset * offset / cells.row_count();
    }
  }
  for (const auto [variance, mean] : std::views::zip(variances, means)) variance -= mean * mean;
  return variances;
}

// Returns at most kMaxPlanes feature indices, in ascending order.
std::vector<std::size_t> SelectHighestVarianceFeatures(const Model& model) {
  const std::vector<double> variances = ComputeDimensionVariances(model.cells);
  std::vector<std::size_t> features(std::from_range,
                                    std::views::iota(0UZ, model.schema.features.size()));
  std::ranges::stable_sort(features, std::greater(), [&](std::size_t feature) {
    const FeatureEncoding& encoding = model.schema.encoding(feature);
    return std::ranges::fold_left(
        std::span(variances).subspan(encoding.first_indicator, encoding.indicator_count()),
        variances[feature], std::plus());
  });
  features.resize(std::min(features.size(), kMaxPlanes));
  std::ranges::sort(features);
  return features;
}

absl::StatusOr<std::string> RenderComponentPlanes(const Model& model, const std::stop_token& stop) {
  std::string html =
      "<h2>Features</h2>\n"
      "<p>Each feature's value in original units, or its most common category, across the map.";
  if (const std::size_t feature_count = model.schema.features.size(); feature_count > kMaxPlanes) {
    html += std::format(" These are the {} of {} that vary most.", kMaxPlanes, feature_count);
  }
  html += "</p>\n<div class=\"planes\">\n";
  for (const std::size_t feature : SelectHighestVarianceFeatures(model)) {
    SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
    const ViewRequest request{.view = View::kPlane, .feature = model.schema.features[feature]};
    html += RenderMapSvg(
        MakeFigure(model, "", request, ComputeComponentPlane(model, feature), kPlaneTileLimits),
        /*is_thumbnail=*/true);
  }
  return html + "</div>\n";
}

}  // namespace

absl::StatusOr<std::string> RenderHtmlReport(const Model& model, std::string_view model_name,
                                             std::uint32_t cluster_count,
                                             const std::stop_token& stop) {
  const bool has_hits = CheckHasHits(model).ok();
  Clustering clustering;
  if (has_hits || cluster_count > 0) {
    SOM_ASSIGN_OR_RETURN(clustering, FindClusters(model, cluster_count, stop));
  }
  SOM_ASSIGN_OR_RETURN(const std::string views_html, RenderViews(model, clustering, stop));
  SOM_ASSIGN_OR_RETURN(const std::string planes_html, RenderComponentPlanes(model, stop));
  std::string html = std::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\""
      " content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
      "<title>{0}</title>\n<style>{1}</style>\n</head>\n<body>\n<h1>{0}</h1>\n",
      ToHtmlText(model_name, 200), kStyleSheet);
  html += RenderDescription(model);
  if (model.training.row_count > 0) html += RenderQualityMetrics(model);
  html += RenderWarnings(model.training.warnings);
  html += views_html;
  if (has_hits) html += RenderClusterTable(model, clustering);
  return html + planes_html + "</body>\n</html>\n";
}

}  // namespace som
