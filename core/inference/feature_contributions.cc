#include "core/inference/feature_contributions.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace som {
namespace {

// A sentinel leaves the feature's own dimension missing.
double DecodeNumber(const FeatureEncoder& encoder, std::size_t feature,
                    std::span<const float> coordinates) {
  const FeatureEncoding& encoding = encoder.schema().encoding(feature);
  if (!std::isnan(coordinates[feature]) || encoding.sentinels.empty())
    return encoder.DecodeValue(feature, coordinates[feature]);
  const std::span indicators =
      coordinates.subspan(encoding.first_indicator, encoding.indicator_count());
  return encoder.DecodeSentinels(
      feature)[std::ranges::max_element(indicators) - indicators.begin()];
}

}  // namespace

std::vector<FeatureContribution> ComputeTopContributions(const Model& model,
                                                         std::span<const float> observed,
                                                         std::span<const float> expected,
                                                         std::size_t max_count,
                                                         std::span<const float> scales) {
  const auto compute_term = [&](std::size_t dimension) {
    const double difference =
        std::abs(static_cast<double>(observed[dimension]) - expected[dimension]);
    if (std::isnan(difference)) return 0.0;
    if (!scales.empty()) return std::pow(difference * scales[dimension], 2);
    return model.metric == Metric::kManhattan ? difference : difference * difference;
  };
  const FeatureEncoder encoder = model.encoder();
  std::vector<std::pair<double, std::size_t>> terms;  // Negated, to sort the largest first.
  terms.reserve(model.schema.features.size());
  double total = 0;
  for (std::size_t feature = 0; feature < model.schema.features.size(); ++feature) {
    const FeatureEncoding& encoding = model.schema.encoding(feature);
    double term = compute_term(feature);
    for (std::size_t i = 0; i < encoding.indicator_count(); ++i)
      term += compute_term(encoding.first_indicator + i);
    if (term == 0 || (encoding.is_categorical && encoder.DecodeCategory(feature, observed) ==
                                                     encoder.DecodeCategory(feature, expected)))
      continue;
    terms.emplace_back(-term, feature);
    total += term;
  }
  const std::span top_terms = std::span(terms).first(std::min(max_count, terms.size()));
  std::ranges::partial_sort(terms, terms.begin() + std::ssize(top_terms));

  std::vector<FeatureContribution> contributions;
  for (const auto [negated_term, feature] : top_terms) {
    FeatureContribution& contribution = contributions.emplace_back();
    contribution.feature = feature;
    contribution.fraction = -negated_term / total;
    if (model.schema.is_categorical(feature)) {
      contribution.observed = contribution.expected = std::numeric_limits<double>::quiet_NaN();
      contribution.observed_category = encoder.DecodeCategory(feature, observed);
      contribution.expected_category = encoder.DecodeCategory(feature, expected);
    } else {
      contribution.observed = DecodeNumber(encoder, feature, observed);
      contribution.expected = encoder.DecodeValue(feature, expected[feature]);
    }
  }
  return contributions;
}

}  // namespace som
