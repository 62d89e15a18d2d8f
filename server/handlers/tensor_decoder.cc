#include "server/handlers/tensor_decoder.h"

#include <cstdint>
#include <limits>
#include <ranges>
#include <span>
#include <utility>

#include "core/io/proto_util.h"
#include "core/util/status.h"
#include "server/handlers/handler_context.h"
#include "server/handlers/raw_tensor.h"

namespace som::server {
namespace {

using inference::InferTensor;
using inference::InferTensorContents;
using inference::ModelInferRequest;

// Calls `visit(element, field)` with a value of the raw element type of `datatype` and its field of
// `contents`. Returns false if `datatype` is not numeric.
bool VisitNumericDatatype(std::string_view datatype, const InferTensorContents& contents,
                          auto visit) {
  const auto match = [&](std::string_view name, auto element, const auto& field) {
    if (datatype == name) visit(element, ToSpan(field));
    return datatype == name;
  };
  return match("FP64", double{}, contents.fp64_contents()) ||
         match("FP32", float{}, contents.fp32_contents()) ||
         match("INT64", std::int64_t{}, contents.int64_contents()) ||
         match("INT32", std::int32_t{}, contents.int_contents()) ||
         match("INT16", std::int16_t{}, contents.int_contents()) ||
         match("INT8", std::int8_t{}, contents.int_contents()) ||
         match("UINT64", std::uint64_t{}, contents.uint64_contents()) ||
         match("UINT32", std::uint32_t{}, contents.uint_contents()) ||
         match("UINT16", std::uint16_t{}, contents.uint_contents()) ||
         match("UINT8", std::uint8_t{}, contents.uint_contents()) ||
         match("BOOL", std::uint8_t{}, contents.bool_contents());
}

// Returns null if the request has typed contents.
const std::string* GetRawContents(const ModelInferRequest& request, int input_index) {
  return request.raw_input_contents().empty() ? nullptr : &request.raw_input_contents(input_index);
}

absl::StatusOr<std::size_t> CountElements(const InferTensor& input, const std::string* raw) {
  std::size_t count = 0;
  if (input.datatype() == "BYTES") {
    if (raw == nullptr) return input.contents().bytes_contents_size();
    if (ForEachLengthPrefixedString(*raw, [&](std::string_view) { ++count; })) return count;
    return InvalidArgumentErrorf(
        "input {}: element {} is truncated; a BYTES element is a 4-byte length, then the bytes",
        input.name(), count);
  }
  std::size_t element_size = 0;
  const auto read_sizes = [&](auto element, auto field) {
    element_size = sizeof element;
    count = field.size();
  };
  if (!VisitNumericDatatype(input.datatype(), input.contents(), read_sizes)) {
    return InvalidArgumentErrorf(
        "input {}: datatype must be BYTES, FP32, FP64, BOOL or an integer type, got {:?}",
        input.name(), input.datatype());
  }
  if (raw == nullptr) return count;
  if (raw->size() % element_size == 0) return raw->size() / element_size;
  return InvalidArgumentErrorf("input {}: {} bytes is not a multiple of the {} element size",
                               input.name(), raw->size(), input.datatype());
}

// Checks that an input has as many rows of `width` elements as its shape specifies.
absl::Status ValidateContents(const ModelInferRequest& request, int input_index,
                              std::size_t width) {
  const InferTensor& input = request.inputs(input_index);
  if (!request.raw_input_contents().empty() &&
      (request.raw_input_contents_size() != request.inputs_size() ||
       input.contents().ByteSizeLong() > 0)) {
    return InvalidArgumentErrorf(
        "input {}: set either contents or one raw_input_contents entry per input", input.name());
  }
  SOM_ASSIGN_OR_RETURN(const std::size_t count,
                       CountElements(input, GetRawContents(request, input_index)));
  if (count % width == 0 && std::cmp_equal(count / width, input.shape(0))) return absl::OkStatus();
  return InvalidArgumentErrorf("input {}: shape {} does not match the {} {} values sent",
                               input.name(), ToSpan(input.shape()), count, input.datatype());
}

auto GetShapeExcerpt(const InferTensor& input) {
  return ToSpan(input.shape()) | std::views::take(8);
}

}  // namespace

bool IsNumericDatatype(std::string_view datatype) {
  return VisitNumericDatatype(datatype, InferTensorContents::default_instance(), [](auto, auto) {});
}

absl::StatusOr<RowBatch> TensorDecoder::DecodeRows() {
  if (request_.inputs().empty()) {
    return InvalidArgumentErrorf("expected one input named {:?}, or one input per column",
                                 kTableInputName);
  }
  const bool is_table = request_.inputs_size() == 1 && request_.inputs(0).name() == kTableInputName;
  return is_table ? DecodeTable() : DecodeColumns();
}

absl::StatusOr<RowBatch> TensorDecoder::DecodeTable() {
  const InferTensor& input = request_.inputs(0);
  if (input.shape_size() != 2 || input.shape(1) < 1) {
    return InvalidArgumentErrorf("input {}: shape must be [n, features], got {}", input.name(),
                                 GetShapeExcerpt(input));
  }
  const std::string& datatype = input.datatype();
  if (datatype != "FP32" && datatype != "FP64" && datatype != "BYTES") {
    return InvalidArgumentErrorf(
        "input {}: datatype must be FP32 or FP64, or BYTES for text, got {:?}", input.name(),
        datatype);
  }
  const std::size_t width = input.shape(1);
  SOM_RETURN_IF_ERROR(ValidateContents(request_, 0, width));
  SOM_RETURN_IF_ERROR(backend_.limits.CheckColumnCount(width));
  if (datatype == "BYTES") {
    SOM_RETURN_IF_ERROR(AllocateRows(input.shape(0), width));
    CopyElements(0, 0, width);
    return GetRows();
  }
  const std::string* raw = GetRawContents(request_, 0);
  const auto view_in_place = [&]<typename T>(std::span<const T> field) {
    return RowBatch{.values = raw != nullptr ? AsElements<T>(*raw) : field, .width = width};
  };
  return datatype == "FP32" ? view_in_place(ToSpan(input.contents().fp32_contents()))
                            : view_in_place(ToSpan(input.contents().fp64_contents()));
}

absl::StatusOr<RowBatch> TensorDecoder::DecodeColumns() {
  SOM_RETURN_IF_ERROR(backend_.limits.CheckColumnCount(request_.inputs_size()));
  const InferTensor& first_input = request_.inputs(0);
  for (int i = 0; i < request_.inputs_size(); ++i) {
    const InferTensor& input = request_.inputs(i);
    if (input.shape_size() != 1 && (input.shape_size() != 2 || input.shape(1) != 1)) {
      return InvalidArgumentErrorf(
          "input {:?}: a column must have shape [n] or [n, 1], got {}; a table must be the only "
          "input, named {:?}",
          input.name(), GetShapeExcerpt(input), kTableInputName);
    }
    SOM_RETURN_IF_ERROR(ValidateContents(request_, i, 1));
    if (input.shape(0) != first_input.shape(0)) {
      return InvalidArgumentErrorf("input {} has {} rows, but input {} has {}", input.name(),
                                   input.shape(0), first_input.name(), first_input.shape(0));
    }
    column_names_.push_back(input.name());
  }
  SOM_RETURN_IF_ERROR(AllocateRows(first_input.shape(0), column_names_.size()));
  for (int i = 0; i < request_.inputs_size(); ++i) CopyElements(i, i, 1);
  return GetRows();
}

absl::Status TensorDecoder::AllocateRows(std::size_t row_count, std::size_t width) {
  const std::size_t value_count = row_count * width;
  const std::size_t bytes = value_count * (sizeof(double) + sizeof(std::string_view));
  if (bytes > kMaxUnreservedBytes) SOM_RETURN_IF_ERROR(memory_.Resize(bytes, "the request"));
  row_count_ = row_count;
  width_ = width;
  numbers_.assign(value_count, std::numeric_limits<double>::quiet_NaN());
  texts_.resize(value_count);
  return absl::OkStatus();
}

// Copies a valid input to `column_count` columns. Only a BYTES input may have more than one.
void TensorDecoder::CopyElements(int input_index, std::size_t first_column,
                                 std::size_t column_count) {
  const InferTensor& input = request_.inputs(input_index);
  const std::string* raw = GetRawContents(request_, input_index);
  const auto copy_numbers = [&](auto elements) {
    for (std::size_t row = 0; row < row_count_; ++row) {
      numbers_[row * width_ + first_column] = static_cast<double>(elements[row]);
    }
  };
  const auto copy_contents = [&]<typename T>(T /*element*/, auto field) {
    raw != nullptr ? copy_numbers(AsElements<T>(*raw)) : copy_numbers(field);
  };
  if (VisitNumericDatatype(input.datatype(), input.contents(), copy_contents)) return;

  std::size_t index = 0;
  const auto copy_text = [&](std::string_view text) {
    texts_[(first_column + index % column_count) * row_count_ + index / column_count] = text;
    ++index;
  };
  if (raw != nullptr) ForEachLengthPrefixedString(*raw, copy_text);
  for (const std::string& text : input.contents().bytes_contents()) copy_text(text);
  for (std::size_t column = first_column; column < first_column + column_count; ++column) {
    text_columns_.push_back(
        {.column = column, .values = std::span(texts_).subspan(column * row_count_, row_count_)});
  }
}

RowBatch TensorDecoder::GetRows() const {
  return {.values = std::span(numbers_),
          .width = width_,
          .column_names = column_names_,
          .text_columns = text_columns_};
}

}  // namespace som::server
