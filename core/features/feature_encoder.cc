#include "core/features/feature_encoder.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <format>
#include <limits>
#include <ranges>
#include <variant>

#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/features/column_reader.h"
#include "core/simd/vector_ops.h"
#include "core/util/status.h"

namespace som {
namespace {

// A logarithm's argument below this is rounding noise, which must not change a constant feature.
constexpr float kLogNoiseFloor = 0.002F;

auto FlushNoise(auto ratio) { return std::abs(ratio) < kLogNoiseFloor ? 0 : ratio; }

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();
// Rows are transformed in blocks of this many, which stay in the cache between the steps.
constexpr std::size_t kRowsPerBlock = 128;

bool HasValue(std::span<const float> row) {
  return !std::ranges::all_of(row, [](float value) { return std::isnan(value); });
}

// Returns false if a value is missing or too large. Counting lets the loop vectorize.
bool AreInRange(std::span<const float> values) {
  std::uint32_t valid_count = 0;
  for (const float value : values) valid_count += std::abs(value) <= kMaxScaledValue ? 1 : 0;
  return valid_count == values.size();
}

// The fast path, for numbers that are only scaled. Scales rows [begin, end), and sets
// `needs_sanitizing` for each one that is out of range.
template <typename Number>
void ScaleRowRange(std::span<const Number> values, std::size_t width,
                   std::span<const std::size_t> column_indices, const Scaler& scaler,
                   std::size_t begin, std::size_t end, Matrix& output,
                   std::span<char> needs_sanitizing) {
  const bool is_identity_mapping =
      width == column_indices.size() && std::ranges::is_sorted(column_indices);
  std::vector<Number> gathered(is_identity_mapping ? 0 : column_indices.size());
  for (std::size_t row = begin; row < end;) {
    std::span<const Number> rows = values.subspan(row * width, (end - row) * width);
    const std::size_t run_end = is_identity_mapping ? end : row + 1;
    if (!is_identity_mapping) {
      std::ranges::transform(column_indices, gathered.begin(),
                             [&](std::size_t i) { return rows[i]; });
      rows = gathered;
    }
    row += ScaleRowsUntilInvalid(rows, scaler, kMaxScaledValue, output[row].data());
    if (row < run_end) needs_sanitizing[row++] = 1;
  }
}

// Rounds `unrounded` to `row`, dividing it so that its largest magnitude is at most
// kMaxScaledValue, or exactly that if `may_upscale`. Returns the divisor. At that magnitude the BMU
// depends only on the row's direction, and the distance equals its norm.
double RescaleRow(std::span<double> unrounded, bool may_upscale, std::span<float> row) {
  constexpr double kMaxDouble = std::numeric_limits<double>::max();
  double max_magnitude = may_upscale ? std::numeric_limits<double>::min() : kMaxScaledValue;
  for (double& value : unrounded) {
    value = std::clamp(value, -kMaxDouble, kMaxDouble);
    max_magnitude = std::fmax(max_magnitude, std::abs(value));
  }
  std::ranges::transform(unrounded, row.begin(), [&](double value) {
    return static_cast<float>(value / max_magnitude * kMaxScaledValue);
  });
  return max_magnitude / kMaxScaledValue;
}

// Returns the category's index, the vocabulary's size for another one, or NaN if it is missing.
float FindCategoryIndex(const FeatureEncoding& encoding, std::string_view category) {
  if (category.empty()) return kMissing;
  const auto match = std::ranges::lower_bound(encoding.categories, category);
  const bool is_found = match != encoding.categories.end() && *match == category;
  return static_cast<float>((is_found ? match : encoding.categories.end()) -
                            encoding.categories.begin());
}

// Sets the indicators of one feature from its converted `value`, and replaces that value.
void SetIndicators(const FeatureEncoding& encoding, bool row_has_value, float& value,
                   std::span<float> indicators) {
  const bool is_missing_a_category = !encoding.categories.empty() && encoding.categories[0].empty();
  if (std::isnan(value) && is_missing_a_category && row_has_value) value = 0;
  std::ranges::fill(indicators, std::isnan(value) ? kMissing : 0);
  if (std::isnan(value)) return;
  const std::size_t index = encoding.is_categorical ? static_cast<std::size_t>(value)
                                                    : std::ranges::find(encoding.sentinels, value) -
                                                          encoding.sentinels.begin();
  const bool has_indicator = index < indicators.size();
  if (has_indicator) indicators[index] = 1;
  if (encoding.is_categorical) {
    value = has_indicator ? 0 : 1;
  } else if (has_indicator) {
    value = kMissing;
  }
}

// Transforms `features` in all of `rows`, which have `width` values each.
void ApplyLogTransforms(const FeatureSchema& schema, std::span<const std::size_t> features,
                        std::size_t width, std::span<float> rows) {
  Matrix buffer;  // Gathers the values, so that the logarithm runs on full vectors.
  buffer.Reshape(rows.size() / width, features.size());
  for (std::size_t i = 0; i < features.size(); ++i) {
    const FeatureEncoding& encoding = schema.encodings[features[i]];
    const float inverse_scale = 1 / encoding.log_scale;
    for (std::size_t row = 0; row < buffer.row_count(); ++row) {
      buffer[row][i] =
          FlushNoise((rows[row * width + features[i]] - encoding.log_center) * inverse_scale);
    }
  }
  ApplySignedLog1p(buffer.values());
  for (std::size_t row = 0; row < buffer.row_count(); ++row) {
    for (std::size_t i = 0; i < features.size(); ++i)
      rows[row * width + features[i]] = buffer[row][i];
  }
}

}  // namespace

absl::StatusOr<EncodedRows> FeatureEncoder::EncodeRows(const RowBatch& rows) const {
  SOM_RETURN_IF_ERROR(ValidateRowBatch(rows));
  EncodedRows encoded;
  SOM_ASSIGN_OR_RETURN(encoded.column_indices, schema_.MatchColumns(rows));
  const std::size_t width = scaler_.factors.size();
  encoded.rows.Reshape(rows.size(), width);
  std::vector<char> needs_sanitizing(rows.size(), metric_ == Metric::kCosine ? 1 : 0);
  if (schema_.encodings.empty() && rows.text_columns.empty()) {
    ParallelFor(rows.size(), 10 + rows.width / 2, [&](std::size_t begin, std::size_t end) {
      std::visit(
          [&](auto values) {
            ScaleRowRange(values, rows.width, encoded.column_indices, scaler_, begin, end,
                          encoded.rows, needs_sanitizing);
          },
          rows.values);
    });
  } else {
    ParallelFor(rows.size(), 20 + 3 * width, [&](std::size_t begin, std::size_t end) {
      for (std::size_t first_row = begin; first_row < end; first_row += kRowsPerBlock) {
        const std::size_t end_row = std::min(first_row + kRowsPerBlock, end);
        const std::span block =
            encoded.rows.values().first(end_row * width).subspan(first_row * width);
        ConvertRows(rows, first_row, end_row, encoded);
        TransformRows(block);
        FinishScaling(scaler_, block);
        if (AreInRange(block)) continue;
        for (std::size_t row = first_row; row < end_row; ++row)
          needs_sanitizing[row] |= AreInRange(encoded.rows[row]) ? 0 : 1;
      }
    });
  }
  for (std::size_t row = 0; row < needs_sanitizing.size(); ++row) {
    if (needs_sanitizing[row] == 0) continue;
    if (std::optional<std::string> error = SanitizeRow(rows, row, encoded)) {
      std::ranges::fill(encoded.rows[row], 0.0F);
      encoded.rows[row][0] = 1;
      encoded.errors.push_back({.row = row, .message = *std::move(error)});
    }
  }
  return encoded;
}

void FeatureEncoder::TransformConvertedRows(Matrix& rows) const {
  if (schema_.encodings.empty()) return;
  const std::size_t feature_count = rows.width();
  const std::size_t width = scaler_.factors.size();
  rows.Reshape(rows.row_count(), width);
  for (std::size_t row = rows.row_count(); width > feature_count && row-- > 1;) {
    std::ranges::copy_backward(rows.values().subspan(row * feature_count, feature_count),
                               rows[row].begin() + feature_count);
  }
  ParallelFor(rows.row_count(), 10 + 2 * width, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; row += kRowsPerBlock) {
      TransformRows(rows.values().subspan(row * width, std::min(kRowsPerBlock, end - row) * width));
    }
  });
}

void FeatureEncoder::ScaleTransformedRows(Matrix& rows) const {
  const auto is_one = [](float factor) { return factor == 1; };
  if (scaler_.kind == Scaling::kNone && std::ranges::all_of(scaler_.factors, is_one)) return;
  const std::size_t width = rows.width();
  ParallelFor(rows.row_count(), 4 + width / 4, [&](std::size_t begin, std::size_t end) {
    FinishScaling(scaler_, rows.values().subspan(begin * width, (end - begin) * width));
  });
}

bool FeatureEncoder::NormalizeRow(std::span<float> row) const {
  return metric_ == Metric::kCosine ? NormalizeVector(row) : HasValue(row);
}

double FeatureEncoder::EncodeValue(std::size_t feature, double value) const {
  double converted = (value - scaler_.origins[feature]) * scaler_.gains[feature];
  if (const FeatureEncoding& encoding = schema_.encoding(feature); encoding.log_scale > 0) {
    const double ratio = FlushNoise((converted - encoding.log_center) / encoding.log_scale);
    converted = std::copysign(std::log1p(std::abs(ratio)), ratio);
  }
  return (converted - scaler_.shifts[feature]) * scaler_.factors[feature];
}

double FeatureEncoder::DecodeValue(std::size_t feature, double coordinate) const {
  double converted = coordinate / scaler_.factors[feature] + scaler_.shifts[feature];
  if (const FeatureEncoding& encoding = schema_.encoding(feature); encoding.log_scale > 0) {
    converted = std::copysign(std::expm1(std::abs(converted)), converted) * encoding.log_scale +
                encoding.log_center;
  }
  return converted / scaler_.gains[feature] + scaler_.origins[feature];
}

double FeatureEncoder::GetUnitLength(std::size_t dimension) const {
  const bool has_log =
      !schema_.is_indicator(dimension) && schema_.encoding(dimension).log_scale > 0;
  return has_log ? scaler_.factors[dimension] : scaler_.GetSlope(dimension);
}

std::vector<double> FeatureEncoder::DecodeSentinels(std::size_t feature) const {
  std::vector<double> values(std::from_range, schema_.encoding(feature).sentinels);
  for (double& value : values) value = value / scaler_.gains[feature] + scaler_.origins[feature];
  return values;
}

std::vector<double> FeatureEncoder::DecodeCategoryFractions(
    std::size_t feature, std::span<const float> coordinates) const {
  const FeatureEncoding& encoding = schema_.encoding(feature);
  std::vector<double> fractions(encoding.categories.size() + 1);
  double total = 0;
  for (std::size_t i = 0; i < fractions.size(); ++i) {
    const std::size_t dimension =
        i < encoding.categories.size() ? encoding.first_indicator + i : feature;
    fractions[i] = std::max<double>(coordinates[dimension] / scaler_.factors[dimension], 0);
    total += fractions[i];
  }
  for (double& fraction : fractions) fraction /= total;
  return fractions;
}

std::string_view FeatureEncoder::DecodeCategory(std::size_t feature,
                                                std::span<const float> coordinates) const {
  const std::vector<double> fractions = DecodeCategoryFractions(feature, coordinates);
  const std::size_t index = std::ranges::max_element(fractions) - fractions.begin();
  const std::vector<std::string>& categories = schema_.encoding(feature).categories;
  return index < categories.size() ? categories[index] : kOtherCategory;
}

// Fills the features' own dimensions of rows [begin, end), as TransformConvertedRows expects them.
void FeatureEncoder::ConvertRows(const RowBatch& rows, std::size_t begin, std::size_t end,
                                 EncodedRows& encoded) const {
  const std::span<const std::size_t> columns = encoded.column_indices;
  std::visit(
      [&](auto values) {
        for (std::size_t row = begin; row < end; ++row) {
          const std::span input = values.subspan(row * rows.width, rows.width);
          const std::span<float> output = encoded.rows[row];
          for (std::size_t i = 0; i < columns.size(); ++i)
            output[i] = scaler_.ConvertToFloat(i, input[columns[i]]);
        }
      },
      rows.values);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const bool is_categorical = schema_.is_categorical(i);
    if (!is_categorical && rows.text_columns.empty()) continue;
    ColumnReader reader(rows, columns[i]);
    for (std::size_t row = begin; row < end && (is_categorical || reader.has_text()); ++row) {
      // Infinity sends text that is not a number to SanitizeRow, which reports it.
      encoded.rows[row][i] =
          is_categorical
              ? FindCategoryIndex(schema_.encodings[i], reader.ReadCategory(row))
              : scaler_.ConvertToFloat(
                    i, reader.ReadNumber(row).value_or(std::numeric_limits<double>::infinity()));
    }
  }
}

void FeatureEncoder::TransformRows(std::span<float> rows) const {
  std::vector<std::size_t> indicator_features;
  std::vector<std::size_t> log_features;
  for (const auto [feature, encoding] : std::views::enumerate(schema_.encodings)) {
    if (encoding.is_categorical || !encoding.sentinels.empty())
      indicator_features.push_back(feature);
    if (encoding.log_scale > 0) log_features.push_back(feature);
  }
  const std::size_t width = scaler_.factors.size();
  for (std::size_t offset = 0; offset < rows.size() && !indicator_features.empty();
       offset += width) {
    const std::span<float> row = rows.subspan(offset, width);
    const bool has_value = HasValue(row.first(schema_.features.size()));
    for (const std::size_t feature : indicator_features) {
      const FeatureEncoding& encoding = schema_.encodings[feature];
      SetIndicators(encoding, has_value, row[feature],
                    row.subspan(encoding.first_indicator, encoding.indicator_count()));
    }
  }
  if (!log_features.empty()) ApplyLogTransforms(schema_, log_features, width, rows);
}

// The slow path, for a row that has missing or out-of-range values or needs normalizing. Returns an
// error message if the row is unusable.
std::optional<std::string> FeatureEncoder::SanitizeRow(const RowBatch& rows, std::size_t row,
                                                       EncodedRows& encoded) const {
  const std::span<float> values = encoded.rows[row];
  if (!HasValue(values)) return "every value is missing";
  float max_magnitude = 0;
  for (const float value : values) {
    max_magnitude = std::abs(value) > max_magnitude ? std::abs(value) : max_magnitude;
  }
  const bool is_cosine = metric_ == Metric::kCosine;
  if (max_magnitude > kMaxScaledValue || (is_cosine && max_magnitude < 1e-30F)) {
    std::vector<double> unrounded(std::from_range, values);
    for (std::size_t i = 0; i < schema_.features.size(); ++i) {
      if (schema_.is_categorical(i) || std::isnan(values[i])) continue;
      const std::optional<double> value =
          ColumnReader(rows, encoded.column_indices[i]).ReadNumber(row);
      if (!value || std::isinf(*value)) {
        return std::format("column {:?}: the value is {}", schema_.features[i],
                           value ? "infinite" : "not a number");
      }
      unrounded[i] = EncodeValue(i, *value);
    }
    const double divisor = RescaleRow(unrounded, is_cosine, values);
    if (!is_cosine && divisor > 1) encoded.downscaled_rows.emplace_back(row, divisor);
  }
  if (NormalizeRow(values)) return std::nullopt;
  return "every value is zero, so the row has no direction for the cosine metric";
}

}  // namespace som
