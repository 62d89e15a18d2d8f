#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/matrix.h"
#include "core/base/metric.h"
#include "core/features/feature_schema.h"
#include "core/features/row_batch.h"
#include "core/features/scaler.h"

namespace som {

// Rows in the space of a model's cells, ready for Index::Search().
struct EncodedRows {
  Matrix rows;                   // A failed row holds a valid placeholder.
  std::vector<RowError> errors;  // Sorted by row index.
  // The (row index, divisor) of each row that was scaled down to kMaxScaledValue, sorted by index.
  std::vector<std::pair<std::size_t, double>> downscaled_rows;
  std::vector<std::size_t> column_indices;  // Per feature: its column in the input.
};

// Maps between features, in original units, and the dimensions of a model's cells. Training,
// inference and warm starts all encode with it, and all that reports original units decodes with
// it.
//
// A view: `schema` and `scaler` must outlive it. Thread-safe.
class FeatureEncoder {
 public:
  FeatureEncoder(const FeatureSchema& schema, const Scaler& scaler, Metric metric)
      : schema_(schema), scaler_(scaler), metric_(metric) {}

  // Validates `rows`, matches their columns to the features and encodes them. An unusable row is
  // reported in the result, and does not fail the call.
  absl::StatusOr<EncodedRows> EncodeRows(const RowBatch& rows) const;

  // Training cannot call EncodeRows, because it fits the encoding only after it has stored all rows
  // as the output of Scaler::ConvertToFloat, with a category as its index in the vocabulary, or the
  // vocabulary's size. It gets the same bits from these three steps.
  void TransformConvertedRows(Matrix& rows) const;
  void ScaleTransformedRows(Matrix& rows) const;
  // Scales `row` to unit length under the cosine metric. Returns false if it is unusable: all of
  // its values are missing or, under the cosine metric, zero.
  bool NormalizeRow(std::span<float> row) const;

  // These convert one value of a numeric feature in double precision, without normalization.
  double EncodeValue(std::size_t feature, double value) const;
  double DecodeValue(std::size_t feature, double coordinate) const;
  // Returns the encoded length of one unit of `dimension`, after any transform.
  double GetUnitLength(std::size_t dimension) const;
  // Returns a numeric feature's sentinels in original units.
  std::vector<double> DecodeSentinels(std::size_t feature) const;

  // For a cell or a mean of rows: the fraction of each category of a categorical feature, followed
  // by that of all other values. NaN if the feature is missing.
  std::vector<double> DecodeCategoryFractions(std::size_t feature,
                                              std::span<const float> coordinates) const;
  // Returns the category with the largest of those fractions, which may be kOtherCategory.
  std::string_view DecodeCategory(std::size_t feature, std::span<const float> coordinates) const;

  const FeatureSchema& schema() const { return schema_; }

 private:
  void ConvertRows(const RowBatch& rows, std::size_t begin, std::size_t end,
                   EncodedRows& encoded) const;
  void TransformRows(std::span<float> rows) const;
  std::optional<std::string> SanitizeRow(const RowBatch& rows, std::size_t row,
                                         EncodedRows& encoded) const;

  const FeatureSchema& schema_;
  const Scaler& scaler_;
  Metric metric_;
};

}  // namespace som
