// The Open Inference Protocol over HTTP. In the binary tensor extension, the JSON is followed by
// the raw contents of each tensor that has `binary_data_size` instead of `data`.

#include <algorithm>
#include <cstdint>
#include <format>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/features/column_reader.h"
#include "core/features/row_batch.h"
#include "core/io/proto_util.h"
#include "core/util/text.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/kserve_handlers.h"
#include "server/handlers/raw_tensor.h"
#include "server/handlers/tensor_decoder.h"
#include "server/http/codec.h"
#include "server/http/json_reader.h"
#include "server/http/json_writer.h"
#include "server/util/sanitize_text.h"

namespace som::server {
namespace {

using google::protobuf::Message;
using inference::InferTensor;
using inference::ModelInferRequest;
using inference::ModelInferResponse;

constexpr std::string_view kJsonLengthHeader = "Inference-Header-Content-Length";

// Limits list lengths, because a parsed element takes far more memory than its JSON text.
absl::Status CheckElementCount(std::string_view field_name, std::size_t count) {
  constexpr std::size_t kMaxElementCount = 64;
  return count < kMaxElementCount ? absl::OkStatus()
                                  : InvalidArgumentErrorf("{} must have fewer than {} elements",
                                                          field_name, kMaxElementCount);
}

absl::Status ReadBoolean(std::string_view key, JsonValue value, std::optional<bool>& result) {
  if (value.type() != JsonType::boolean) return MakeUnexpectedValueError(key, "a boolean", value);
  result = value.get_bool().value();
  return absl::OkStatus();
}

// Many clients write null for omitted fields.
bool IsNull(JsonValue value) { return value.type() == JsonType::null; }

// Parses the JSON object of one input tensor. Members may appear in any order.
class InputReader {
 public:
  // `data` is allocated for `expected_value_count` values.
  InputReader(InferTensor& tensor, std::size_t expected_value_count)
      : tensor_(tensor), expected_value_count_(expected_value_count) {}

  absl::Status ReadMember(std::string_view key, JsonValue value) {
    if (key == "name" || key == "datatype") return ReadField(key, value, tensor_);
    if (IsNull(value)) return absl::OkStatus();
    if (key == "shape") {
      return ForEachElement(key, value, [&](JsonValue size) { return AddShapeDimension(size); });
    }
    if (key == "data") {
      raw_contents_.reserve(expected_value_count_ * sizeof(double));
      return ForEachElement(key, value, [&](JsonValue element) { return AddDataElement(element); });
    }
    if (key != "parameters") return absl::OkStatus();
    return ForEachMember(key, value, [&](std::string_view name, JsonValue size) {
      if (name != "binary_data_size") return absl::OkStatus();
      return size.get(binary_size_.emplace()) == simdjson::SUCCESS
                 ? absl::OkStatus()
                 : MakeUnexpectedValueError(name, "a non-negative integer", size);
    });
  }

  std::size_t value_count() const { return raw_contents_.size() / sizeof(double); }
  std::size_t binary_size() const { return binary_size_.value_or(0); }

  // Returns `data` as raw contents.
  absl::StatusOr<std::string> Finish() && {
    if (binary_size_) {
      if (raw_contents_.empty()) return std::string();
      return InvalidArgumentErrorf("an input has both data and binary_data_size");
    }
    if (nested_row_width_ && tensor_.shape_size() == 2 &&
        std::cmp_not_equal(*nested_row_width_, tensor_.shape(1))) {
      return InvalidArgumentErrorf("data has rows of {} value(s), but shape is {}",
                                   *nested_row_width_, ToSpan(tensor_.shape()));
    }
    if (tensor_.datatype() == "BYTES") return EncodeAsText();
    if (!texts_.empty()) {
      return InvalidArgumentErrorf(
          "data, value {}: expected a number or null, got {}; text needs the datatype BYTES",
          texts_.front().first, QuoteExcerpt(texts_.front().second));
    }
    if (tensor_.datatype() != "FP32") {
      // A column of integers or booleans stays as it was parsed.
      if (tensor_.name() != kTableInputName && IsNumericDatatype(tensor_.datatype())) {
        tensor_.set_datatype("FP64");
      }
      return std::move(raw_contents_);
    }
    const std::span<const double> doubles = AsElements<double>(raw_contents_);
    const std::vector<float> floats(doubles.begin(), doubles.end());
    return std::move(raw_contents_.assign(AsRawBytes(std::span(floats))));
  }

 private:
  std::string EncodeAsText() const {
    const RowBatch numbers{.values = AsElements<double>(raw_contents_), .width = 1};
    ColumnReader reader(numbers, 0);
    std::string raw;
    auto text = texts_.begin();
    for (std::size_t i = 0; i < value_count(); ++i) {
      const bool is_text = text != texts_.end() && text->first == i;
      AppendLengthPrefixedString(is_text ? (text++)->second : reader.ReadCategory(i), raw);
    }
    return raw;
  }

  absl::Status AddShapeDimension(JsonValue value) {
    std::int64_t size = 0;
    if (value.get(size) != simdjson::SUCCESS) {
      return MakeUnexpectedValueError("shape", "an integer", value);
    }
    tensor_.add_shape(size);
    return CheckElementCount("shape", tensor_.shape_size());
  }

  bool TryAddValue(JsonValue value) {
    const std::optional<RowValue> parsed = ParseRowValue(value);
    if (!parsed) return false;
    if (!parsed->text.empty()) texts_.emplace_back(value_count(), parsed->text);
    raw_contents_.append(AsRawBytes(std::span(&parsed->number, 1)));
    return true;
  }

  absl::Status MakeInvalidValueError(JsonValue value) const {
    return MakeUnexpectedValueError(std::format("data, value {}", value_count()), kExpectedRowValue,
                                    value);
  }

  // `data` is either flat or one array per row.
  absl::Status AddDataElement(JsonValue element) {
    if (!nested_row_width_ && TryAddValue(element)) return absl::OkStatus();
    if (!nested_row_width_ && (value_count() > 0 || element.type() != JsonType::array)) {
      return MakeInvalidValueError(element);
    }
    const std::size_t first_index = value_count();
    SOM_RETURN_IF_ERROR(ForEachElement("data", element, [&](JsonValue value) {
      return TryAddValue(value) ? absl::OkStatus() : MakeInvalidValueError(value);
    }));
    const std::size_t width = value_count() - first_index;
    if (width == nested_row_width_.value_or(width)) {
      nested_row_width_ = width;
      return absl::OkStatus();
    }
    return InvalidArgumentErrorf(
        "data: the row starting at index {} has {} value(s), but the first row has {}", first_index,
        width, *nested_row_width_);
  }

  InferTensor& tensor_;
  std::size_t expected_value_count_;
  std::string raw_contents_;  // Packed doubles, with NaN for a string.
  std::vector<std::pair<std::size_t, std::string_view>> texts_;  // Each string and its index.
  std::optional<std::size_t> nested_row_width_;
  std::optional<std::uint64_t> binary_size_;
};

void WriteElements(std::string_view datatype, const std::string& raw, JsonWriter& json) {
  const auto write_elements = [&](auto elements) {
    for (const auto element : elements) json.WriteValue(element);
  };
  json.BeginContainer('[');
  if (datatype == "FP64") write_elements(AsElements<double>(raw));
  if (datatype == "INT32") write_elements(AsElements<std::int32_t>(raw));
  if (datatype == "BOOL") write_elements(AsElements<bool>(raw));
  if (datatype == "BYTES") {
    ForEachLengthPrefixedString(raw, [&](std::string_view text) { json.WriteValue(text); });
  }
  json.EndContainer(']');
}

class InferenceCodec final : public Codec {
 public:
  using Codec::Codec;

  absl::Status Decode(std::string body, Message& message) override {
    auto& request = static_cast<ModelInferRequest&>(message);
    request.set_model_name(std::string(exchange().model));
    request.set_model_version(std::string(exchange().version));
    if (exchange().request.header(kJsonLengthHeader) == "0") {
      return DecodeRawTensor(std::move(body), request);
    }

    SOM_ASSIGN_OR_RETURN(std::string json, ExtractJson(body));
    max_value_count_ = EstimateMaxValueCount(json);
    // A string has two quotes, and takes 24 bytes in a vector that grows by doubling.
    const std::size_t string_bytes = 24 * std::ranges::count(json, '"');
    SOM_RETURN_IF_ERROR(
        ReserveParseMemory(json, json.size() + max_value_count_ * sizeof(double) + string_bytes));
    SOM_RETURN_IF_ERROR(ReadJsonObject(std::move(json), [&](std::string_view key, JsonValue value) {
      return ReadMember(key, value, request);
    }));
    return SplitBinaryData(std::move(body), request);
  }

  absl::Status Encode(const Message& message) override {
    const auto& response = static_cast<const ModelInferResponse&>(message);
    ResponseWriter& writer = exchange().response_writer;
    const auto is_binary = [this](const InferTensor& output) { return IsBinary(output); };
    if (std::ranges::none_of(response.outputs(), is_binary)) {
      JsonWriter json(&writer);
      WriteJson(response, json);
      json.EndLine();
      return absl::OkStatus();
    }

    // A header carries the JSON length, so the JSON must be fully buffered.
    SOM_RETURN_IF_ERROR(
        GrowReservation(exchange().context, EstimateMaxJsonBytes(response), "the response"));
    JsonWriter json(nullptr);
    WriteJson(response, json);
    writer.set_content_type(ResponseWriter::kOctetStream);
    writer.AddHeader(kJsonLengthHeader, std::to_string(json.text().size()));
    writer.AppendBody(json.text());
    for (int i = 0; i < response.outputs_size(); ++i) {
      if (IsBinary(response.outputs(i))) writer.AppendBody(response.raw_output_contents(i));
    }
    return absl::OkStatus();
  }

 private:
  // Decodes a body with no JSON as an FP64 table of the model's features.
  absl::Status DecodeRawTensor(std::string body, ModelInferRequest& request) {
    SOM_ASSIGN_OR_RETURN(const std::uint64_t version, ParseVersion(request.model_version()));
    SOM_ASSIGN_OR_RETURN(const ModelHandle handle, exchange().context.backend.registry.FindVersion(
                                                       request.model_name(), version));
    const std::int64_t width = std::ssize(handle->model().schema.features);
    InferTensor& input = *request.add_inputs();
    input.set_name(kTableInputName);
    input.set_datatype("FP64");
    input.add_shape(std::ssize(AsElements<double>(body)) / width);
    input.add_shape(width);
    request.add_raw_input_contents(std::move(body));
    binary_by_default_ = true;
    return absl::OkStatus();
  }

  // Returns the JSON prefix of `body` and leaves the binary part in `body`.
  absl::StatusOr<std::string> ExtractJson(std::string& body) const {
    const std::string_view header = exchange().request.header(kJsonLengthHeader);
    if (header.empty()) return std::exchange(body, {});
    const std::size_t size = ParseInteger<std::size_t>(header).value_or(body.size() + 1);
    if (size > body.size()) {
      return InvalidArgumentErrorf("{} must be in [0, {}] (the body size), got {:?}",
                                   kJsonLengthHeader, body.size(), header);
    }
    std::string json = body.substr(0, size);
    body.erase(0, size);
    return json;
  }

  // Assigns the part of the body after the JSON to the inputs that have `binary_data_size`.
  absl::Status SplitBinaryData(std::string binary, ModelInferRequest& request) const {
    std::size_t total_size = 0;
    for (const std::size_t size : binary_sizes_) {
      total_size += std::min(size, std::numeric_limits<std::size_t>::max() - total_size);
    }
    if (total_size != binary.size()) {
      return InvalidArgumentErrorf(
          "binary_data_size is {} in total, but {} bytes follow the JSON according to {}",
          total_size, binary.size(), kJsonLengthHeader);
    }
    if (total_size == 0) return absl::OkStatus();
    if (request.inputs_size() == 1) {
      request.set_raw_input_contents(0, std::move(binary));
      return absl::OkStatus();
    }
    SOM_RETURN_IF_ERROR(GrowReservation(exchange().context, total_size, "the request"));
    std::size_t offset = 0;
    for (int i = 0; i < request.inputs_size(); offset += binary_sizes_[i++]) {
      request.mutable_raw_input_contents(i)->append(binary, offset, binary_sizes_[i]);
    }
    return absl::OkStatus();
  }

  absl::Status ReadInput(JsonValue object, ModelInferRequest& request) {
    // Per input, for its messages; per BYTES element, for a length and a formatted number.
    constexpr std::size_t kBytesPerInput = 256;
    constexpr std::size_t kBytesPerTextElement = 32;
    const HandlerContext& context = exchange().context;
    InferTensor& tensor = *request.add_inputs();
    SOM_RETURN_IF_ERROR(context.backend.limits.CheckColumnCount(request.inputs_size()));
    // A table is the only input, so it has nearly all of the values.
    InputReader reader(tensor, request.inputs_size() == 1 ? max_value_count_ : 0);
    SOM_RETURN_IF_ERROR(
        ForEachMember("inputs", object, std::bind_front(&InputReader::ReadMember, &reader)));
    const std::size_t text_count = tensor.datatype() == "BYTES" ? reader.value_count() : 0;
    SOM_RETURN_IF_ERROR(GrowReservation(context, kBytesPerInput + text_count * kBytesPerTextElement,
                                        "the request"));
    binary_sizes_.push_back(reader.binary_size());
    SOM_ASSIGN_OR_RETURN(*request.add_raw_input_contents(), std::move(reader).Finish());
    return absl::OkStatus();
  }

  absl::Status ReadMember(std::string_view key, JsonValue value, ModelInferRequest& request) {
    if (key == "id") return ReadField(key, value, request);
    if (IsNull(value)) return absl::OkStatus();
    if (key == "inputs") {
      return ForEachElement(key, value,
                            [&](JsonValue element) { return ReadInput(element, request); });
    }
    if (key == "outputs") {
      return ForEachElement(key, value,
                            [&](JsonValue element) { return ReadOutput(element, request); });
    }
    if (key != "parameters") return absl::OkStatus();
    return ForEachMember(key, value, [&](std::string_view name, JsonValue parameter) {
      return ReadParameter(name, parameter, request);
    });
  }

  absl::Status ReadParameter(std::string_view name, JsonValue value, ModelInferRequest& request) {
    if (name == "binary_data_output") return ReadBoolean(name, value, binary_by_default_);
    inference::InferParameter& parameter = (*request.mutable_parameters())[std::string(name)];
    if (value.type() == JsonType::boolean) parameter.set_bool_param(value.get_bool());
    if (value.type() == JsonType::number) parameter.set_double_param(value.get_double());
    return CheckElementCount("parameters", request.parameters_size());
  }

  absl::Status ReadOutput(JsonValue object, ModelInferRequest& request) {
    auto& output = *request.add_outputs();
    std::optional<bool> binary;
    const auto read_parameter = [&](std::string_view key, JsonValue value) {
      return key == "binary_data" ? ReadBoolean(key, value, binary) : absl::OkStatus();
    };
    SOM_RETURN_IF_ERROR(ForEachMember("outputs", object, [&](auto key, JsonValue value) {
      if (key == "name") return ReadField(key, value, output);
      if (key != "parameters" || IsNull(value)) return absl::OkStatus();
      return ForEachMember(key, value, read_parameter);
    }));
    if (binary) binary_by_output_[output.name()] = *binary;
    return CheckElementCount("outputs", request.outputs_size());
  }

  bool IsBinary(const InferTensor& output) const {
    const auto entry = binary_by_output_.find(output.name());
    return entry == binary_by_output_.end() ? binary_by_default_.value_or(false) : entry->second;
  }

  std::size_t EstimateMaxJsonBytes(const ModelInferResponse& response) const {
    std::size_t raw_bytes = response.id().size();
    for (int i = 0; i < response.outputs_size(); ++i) {
      if (!IsBinary(response.outputs(i))) raw_bytes += response.raw_output_contents(i).size();
    }
    // One byte can expand to `false,` (6 bytes), and string capacity grows by doubling.
    return 2 * 6 * raw_bytes;
  }

  void WriteJson(const ModelInferResponse& response, JsonWriter& json) const {
    json.BeginContainer('{');
    json.WriteMember("model_name", response.model_name());
    json.WriteMember("model_version", response.model_version());
    if (!response.id().empty()) json.WriteMember("id", response.id());
    json.WriteKey("outputs");
    json.BeginContainer('[');
    for (int i = 0; i < response.outputs_size(); ++i) {
      WriteOutput(response.outputs(i), response.raw_output_contents(i), json);
    }
    json.EndContainer(']');
    json.EndContainer('}');
  }

  void WriteOutput(const InferTensor& output, const std::string& raw, JsonWriter& json) const {
    json.BeginContainer('{');
    json.WriteMember("name", output.name());
    json.WriteMember("datatype", output.datatype());
    json.WriteKey("shape");
    json.BeginContainer('[');
    for (const std::int64_t size : output.shape()) json.WriteValue(size);
    json.EndContainer(']');
    if (IsBinary(output)) {
      json.WriteKey("parameters");
      json.BeginContainer('{');
      json.WriteMember("binary_data_size", raw.size());
      json.EndContainer('}');
    } else {
      json.WriteKey("data");
      WriteElements(output.datatype(), raw, json);
    }
    json.EndContainer('}');
  }

  std::size_t max_value_count_ = 0;
  std::vector<std::size_t> binary_sizes_;  // Per input; 0 if it has `data`.
  std::optional<bool> binary_by_default_;
  std::map<std::string, bool> binary_by_output_;  // Per-output `binary_data` overrides.
};

class ReadinessCodec final : public Codec {
 public:
  using Codec::Codec;

  absl::Status Encode(const Message& response) override {
    const auto* field = response.GetDescriptor()->FindFieldByName("ready");
    const bool ready = response.GetReflection()->GetBool(response, field);
    const bool has_model = !exchange().model.empty();
    ResponseWriter& writer = exchange().response_writer;
    if (!ready) {
      writer.set_status(has_model ? HttpStatus::kNotFound : HttpStatus::kServiceUnavailable);
    }
    JsonWriter json(&writer);
    json.BeginContainer('{');
    if (has_model) json.WriteMember("name", SanitizeText(exchange().model));
    json.WriteMember("ready", ready);
    json.EndContainer('}');
    json.EndLine();
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<Codec> MakeInferenceCodec(const HttpExchange& exchange) {
  return std::make_unique<InferenceCodec>(exchange);
}

std::unique_ptr<Codec> MakeReadinessCodec(const HttpExchange& exchange) {
  return std::make_unique<ReadinessCodec>(exchange);
}

}  // namespace som::server
