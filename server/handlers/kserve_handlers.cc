#include "server/handlers/kserve_handlers.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "core/io/proto_util.h"
#include "core/util/status.h"
#include "core/util/text.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/raw_tensor.h"
#include "server/handlers/scoring_handlers.h"
#include "server/handlers/tensor_decoder.h"

namespace som::server {
namespace {

using inference::InferTensor;
using inference::InferTensorContents;
using inference::ModelInferRequest;

constexpr std::int64_t kDynamicRowCount = -1;

// An output tensor. The outputs correspond to the columns of `som score`.
struct OutputColumn {
  const char* name;
  const char* datatype;
  std::string (*encode_raw)(const v1::ScoreResponse&);
  void (*encode_typed)(const v1::ScoreResponse&, InferTensorContents&);
};

// Describes an output that is copied from the ScoreResponse field `kSourceField` to the
// InferTensorContents field `kTargetField`.
template <typename T,
          const google::protobuf::RepeatedField<T>& (v1::ScoreResponse::*kSourceField)() const,
          auto kTargetField>
constexpr OutputColumn MakeNumericColumn(const char* name, const char* datatype) {
  return {name, datatype,
          [](const v1::ScoreResponse& scores) {
            return std::string(AsRawBytes(ToSpan((scores.*kSourceField)())));
          },
          [](const v1::ScoreResponse& scores, InferTensorContents& contents) {
            *(contents.*kTargetField)() = (scores.*kSourceField)();
          }};
}

void ForEachRowError(const v1::ScoreResponse& scores, auto visit) {
  RowErrorCursor errors(scores.errors());
  for (int row = 0; row < scores.scores_size(); ++row) visit(errors.GetNextError());
}

constexpr auto kOutputColumns = [] {
  using Source = v1::ScoreResponse;
  using Target = InferTensorContents;
  constexpr auto kFp64Field = &Target::mutable_fp64_contents;
  return std::array{MakeNumericColumn<double, &Source::scores, kFp64Field>("score", "FP64"),
                    MakeNumericColumn<double, &Source::p_values, kFp64Field>("p_value", "FP64"),
                    MakeNumericColumn<bool, &Source::is_anomaly, &Target::mutable_bool_contents>(
                        "is_anomaly", "BOOL"),
                    MakeNumericColumn<std::int32_t, &Source::cells, &Target::mutable_int_contents>(
                        "cell", "INT32"),
                    MakeNumericColumn<double, &Source::hits, kFp64Field>("hits", "FP64"),
                    MakeNumericColumn<double, &Source::rarities, kFp64Field>("rarity", "FP64"),
                    MakeNumericColumn<double, &Source::distances, kFp64Field>("distance", "FP64"),
                    OutputColumn{"error", "BYTES",
                                 [](const Source& scores) {
                                   std::string raw;
                                   ForEachRowError(scores, [&](std::string_view text) {
                                     AppendLengthPrefixedString(text, raw);
                                   });
                                   return raw;
                                 },
                                 [](const Source& scores, Target& contents) {
                                   ForEachRowError(scores, [&](auto text) {
                                     *contents.add_bytes_contents() = text;
                                   });
                                 }}};
}();

absl::StatusOr<std::vector<const OutputColumn*>> SelectOutputColumns(
    const ModelInferRequest& request) {
  std::vector<const OutputColumn*> selected;
  for (const auto& output : request.outputs()) {
    const auto* column = std::ranges::find(kOutputColumns, output.name(), &OutputColumn::name);
    if (column == kOutputColumns.end()) {
      return InvalidArgumentErrorf("unknown output {:?}; expected one of {:n}", output.name(),
                                   kOutputColumns | std::views::transform(&OutputColumn::name));
    }
    if (std::ranges::contains(selected, column)) {
      return InvalidArgumentErrorf("duplicate output {:?}", output.name());
    }
    selected.push_back(column);
  }
  if (selected.empty()) {
    for (const OutputColumn& column : kOutputColumns) selected.push_back(&column);
  }
  return selected;
}

absl::StatusOr<v1::ScoreRequest> ToScoreRequest(const ModelInferRequest& request) {
  v1::ScoreRequest score_request;
  score_request.set_model(request.model_name());
  SOM_ASSIGN_OR_RETURN(const std::uint64_t version, ParseVersion(request.model_version()));
  score_request.set_version(version);
  for (const auto& [name, value] : request.parameters()) {
    if (name == "false_alarm_rate") {
      if (!value.has_double_param()) {
        return InvalidArgumentErrorf("{} must be a number between 0 and 1", name);
      }
      score_request.set_false_alarm_rate(value.double_param());
    } else if (name == "uncounted") {
      if (!value.has_bool_param()) return InvalidArgumentErrorf("{} must be true or false", name);
      score_request.set_uncounted(value.bool_param());
    }
  }
  return score_request;
}

void SetTensorMetadata(const std::string& name, const char* datatype, std::int64_t row_count,
                       auto& tensor) {
  tensor.set_name(name);
  tensor.set_datatype(datatype);
  tensor.add_shape(row_count);
}

// A tensor has one datatype, so a model with categorical features lists one input per feature.
void AddInputMetadata(const Model& model, inference::ModelMetadataResponse& response) {
  const auto add_input = [&](const std::string& name, const char* datatype, std::size_t width) {
    auto& input = *response.add_inputs();
    SetTensorMetadata(name, datatype, kDynamicRowCount, input);
    input.add_shape(static_cast<std::int64_t>(width));
  };
  const FeatureSchema& schema = model.schema;
  if (CountCategoricalFeatures(model) == 0) {
    add_input(kTableInputName, "FP64", schema.features.size());
    return;
  }
  for (std::size_t feature = 0; feature < schema.features.size(); ++feature) {
    add_input(schema.features[feature], schema.is_categorical(feature) ? "BYTES" : "FP64", 1);
  }
}

}  // namespace

absl::StatusOr<std::uint64_t> ParseVersion(std::string_view text) {
  if (text.empty()) return 0;
  if (const auto version = ParseInteger<std::uint64_t>(text)) return *version;
  return InvalidArgumentErrorf("version must be a non-negative integer, got {:?}", text);
}

absl::Status ServerLive(const HandlerContext& /*context*/,
                        const inference::ServerLiveRequest& /*request*/,
                        inference::ServerLiveResponse& response) {
  response.set_live(true);
  return absl::OkStatus();
}

absl::Status ServerReady(const HandlerContext& context,
                         const inference::ServerReadyRequest& /*request*/,
                         inference::ServerReadyResponse& response) {
  response.set_ready(!context.backend.is_draining);
  return absl::OkStatus();
}

absl::Status ModelReady(const HandlerContext& context, const inference::ModelReadyRequest& request,
                        inference::ModelReadyResponse& response) {
  const absl::StatusOr<std::uint64_t> version = ParseVersion(request.version());
  response.set_ready(version.ok() &&
                     context.backend.registry.FindVersion(request.name(), *version).ok());
  return absl::OkStatus();
}

absl::Status ServerMetadata(const HandlerContext& /*context*/,
                            const inference::ServerMetadataRequest& /*request*/,
                            inference::ServerMetadataResponse& response) {
  response.set_name("somd");
  response.set_version(SOMD_VERSION);
  response.add_extensions("binary_tensor_data");
  return absl::OkStatus();
}

absl::Status ModelMetadata(const HandlerContext& context,
                           const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& response) {
  const Registry& registry = context.backend.registry;
  SOM_ASSIGN_OR_RETURN(const std::uint64_t version, ParseVersion(request.version()));
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, registry.FindVersion(request.name(), version));
  SOM_ASSIGN_OR_RETURN(const auto versions, registry.ListVersions(request.name()));

  response.set_name(handle->name());
  response.set_platform("somd");
  for (const ModelHandle& version_handle : versions) {
    response.add_versions(std::to_string(version_handle->number()));
  }
  AddInputMetadata(handle->model(), response);
  for (const OutputColumn& column : kOutputColumns) {
    SetTensorMetadata(column.name, column.datatype, kDynamicRowCount, *response.add_outputs());
  }
  return absl::OkStatus();
}

absl::Status ModelInfer(const HandlerContext& context, const ModelInferRequest& request,
                        inference::ModelInferResponse& response) {
  SOM_ASSIGN_OR_RETURN(const v1::ScoreRequest score_request, ToScoreRequest(request));
  TensorDecoder decoder(context.backend, request);
  SOM_ASSIGN_OR_RETURN(const RowBatch rows, decoder.DecodeRows());
  SOM_ASSIGN_OR_RETURN(const auto columns, SelectOutputColumns(request));
  v1::ScoreResponse scores;
  SOM_RETURN_IF_ERROR(ScoreDecodedRows(context, score_request, rows, scores));

  const bool use_raw_contents = !request.raw_input_contents().empty();
  // Typed contents allocate one string per row for the `error` output.
  const std::size_t bytes_per_row = use_raw_contents ? 48 : 128;
  SOM_RETURN_IF_ERROR(GrowReservation(
      context, rows.size() * bytes_per_row + 2 * request.id().size(), "the response"));
  response.set_model_name(request.model_name());
  response.set_model_version(std::to_string(scores.version()));
  response.set_id(request.id());
  for (const OutputColumn* column : columns) {
    InferTensor& output = *response.add_outputs();
    SetTensorMetadata(column->name, column->datatype, scores.scores_size(), output);
    if (use_raw_contents) {
      response.add_raw_output_contents(column->encode_raw(scores));
    } else {
      column->encode_typed(scores, *output.mutable_contents());
    }
  }
  return absl::OkStatus();
}

}  // namespace som::server
