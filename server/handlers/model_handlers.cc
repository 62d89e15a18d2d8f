#include "server/handlers/model_handlers.h"

#include <algorithm>
#include <format>
#include <limits>
#include <string>
#include <utility>

#include "core/io/model_file.h"
#include "core/io/proto_util.h"
#include "core/io/som_pak.h"
#include "core/io/som_pak_memory.h"
#include "core/util/status.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/response_util.h"
#include "server/registry/registry.h"
#include "server/util/logging.h"

namespace som::server {
namespace {

void AddTextColumns(const FeatureSchema& schema, v1::GetCellsResponse& out) {
  for (std::size_t feature = 0; feature < schema.features.size(); ++feature) {
    if (schema.is_categorical(feature)) out.add_text_columns()->set_column(feature);
  }
}

void AppendCell(const Model& model, std::size_t cell, v1::GetCellsResponse& out) {
  const FeatureEncoder encoder = model.encoder();
  for (std::size_t feature = 0; feature < model.schema.features.size(); ++feature) {
    out.add_values(model.schema.is_categorical(feature)
                       ? std::numeric_limits<double>::quiet_NaN()
                       : encoder.DecodeValue(feature, model.cells[cell][feature]));
  }
  for (v1::TextColumn& text : *out.mutable_text_columns()) {
    text.add_values(std::string(encoder.DecodeCategory(text.column(), model.cells[cell])));
  }
  out.add_hits(model.hits[cell]);
  const CellLabels& labels = model.labels;
  if (labels.names.empty()) return;
  out.add_labels(
      labels.majority_labels[cell] == kNoLabel ? "" : labels.names[labels.majority_labels[cell]]);
  out.add_label_shares(labels.majority_fractions[cell]);
}

absl::Status ReportServedVersion(const absl::StatusOr<ModelHandle>& handle,
                                 v1::ModelInfo& response) {
  SOM_RETURN_IF_ERROR(handle.status());
  Log(LogLevel::kInfo, std::format("serving {}", FormatModelTitle(*handle)));
  response = ToModelInfo(*handle);
  return absl::OkStatus();
}

absl::Status ValidateModelFormat(v1::ModelFormat format) {
  return v1::ModelFormat_IsValid(format) ? absl::OkStatus()
                                         : MakeUnknownEnumValueError("format", format);
}

absl::StatusOr<std::string> ReadUploadedFile(const HandlerContext& context,
                                             RequestStream<v1::ImportModelRequest>& requests) {
  // Covers buffer growth, the parsed message and the decoded model.
  constexpr std::size_t kMemoryFactor = 4;
  std::string contents;
  const auto append_chunk = [&](const v1::ImportModelRequest& request) {
    const std::size_t total_bytes = contents.size() + request.data().size();
    SOM_RETURN_IF_ERROR(ReserveMemory(context, kMemoryFactor * total_bytes, "the import"));
    contents += request.data();
    return absl::OkStatus();
  };
  SOM_RETURN_IF_ERROR(requests.ForEach(append_chunk));
  return contents;
}

// Reserves the memory needed to decode `contents`, which may be many times its size.
absl::Status ReserveDecodeMemory(const HandlerContext& context, std::string_view contents,
                                 bool is_native_format) {
  if (!is_native_format) {
    return context.memory.GrowTo(EstimateCodImportBytes(contents), "the import");
  }
  SOM_ASSIGN_OR_RETURN(const ModelMemoryEstimate estimate, EstimateModelMemory(contents));
  return context.memory.GrowTo(estimate.decoding_bytes, "the import");
}

absl::StatusOr<Model> ReadUploadedModel(const HandlerContext& context, v1::ModelFormat format,
                                        RequestStream<v1::ImportModelRequest>& requests) {
  SOM_ASSIGN_OR_RETURN(const std::string contents, ReadUploadedFile(context, requests));
  const bool is_native_format = format == v1::MODEL_FORMAT_UNSPECIFIED
                                    ? HasModelFileMagic(contents)
                                    : format == v1::MODEL_FORMAT_SOMD;
  SOM_RETURN_IF_ERROR(ReserveDecodeMemory(context, contents, is_native_format));
  SOM_ASSIGN_OR_RETURN(Model model, RunAtLowPriority(context, [&] {
                         return is_native_format ? DecodeModel(contents)
                                                 : ImportCod(contents, context.stop_token);
                       }));
  SOM_RETURN_IF_ERROR(context.backend.limits.CheckColumnCount(model.schema.features.size()));
  SOM_RETURN_IF_ERROR(context.backend.limits.CheckCellCount(model.grid.cell_count()));
  return model;
}

}  // namespace

absl::Status ListModels(const HandlerContext& context, const v1::ListModelsRequest& /*request*/,
                        v1::ListModelsResponse& response) {
  for (const ModelHandle& handle : context.backend.registry.ListModels()) {
    *response.add_models() = ToModelInfo(handle);
  }
  AppendSanitizedMessages(context.backend.registry.GetLoadErrors(), response.mutable_problems());
  return absl::OkStatus();
}

absl::Status GetModel(const HandlerContext& context, const v1::GetModelRequest& request,
                      v1::ModelInfo& response) {
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindRequestedModel(context, request));
  response = ToModelInfo(handle);
  return absl::OkStatus();
}

absl::Status GetCells(const HandlerContext& context, const v1::GetCellsRequest& request,
                      ResponseStream<v1::GetCellsResponse>& responses) {
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindRequestedModel(context, request));
  const Model& model = handle->model();
  const std::size_t texts_per_cell =
      CountCategoricalFeatures(model) + (model.labels.names.empty() ? 0 : 1);
  const std::size_t bytes_per_cell =
      sizeof(double) * (model.schema.features.size() + 1) + kMaxNameBytes * texts_per_cell;
  const std::size_t cells_per_chunk = std::max(kChunkBytes / bytes_per_cell, 1UZ);
  const std::size_t begin = request.first_cell();
  const std::size_t cell_count = model.grid.cell_count();
  if (begin >= cell_count) {
    return InvalidArgumentErrorf("first_cell must be < {}, got {}", cell_count, begin);
  }
  const std::size_t end =
      request.count() == 0 ? cell_count : std::min(begin + request.count(), cell_count);
  for (std::size_t chunk_begin = begin; chunk_begin < end; chunk_begin += cells_per_chunk) {
    v1::GetCellsResponse response;
    if (chunk_begin == begin) *response.mutable_model() = ToModelInfo(handle);
    response.set_first_cell(chunk_begin);
    AddTextColumns(model.schema, response);
    for (std::size_t cell = chunk_begin; cell < std::min(chunk_begin + cells_per_chunk, end);
         ++cell) {
      AppendCell(model, cell, response);
    }
    SOM_RETURN_IF_ERROR(responses.Write(response));
  }
  return absl::OkStatus();
}

absl::Status DeleteModel(const HandlerContext& context, const v1::DeleteModelRequest& request,
                         v1::DeleteModelResponse& /*response*/) {
  SOM_RETURN_IF_ERROR(context.backend.registry.Delete(request.model()));
  Log(LogLevel::kInfo, std::format("deleted {}", request.model()));
  return absl::OkStatus();
}

absl::Status ListVersions(const HandlerContext& context, const v1::ListVersionsRequest& request,
                          v1::ListVersionsResponse& response) {
  SOM_ASSIGN_OR_RETURN(const auto versions, context.backend.registry.ListVersions(request.model()));
  for (const ModelHandle& handle : versions) *response.add_versions() = ToModelInfo(handle);
  return absl::OkStatus();
}

absl::Status Promote(const HandlerContext& context, const v1::PromoteRequest& request,
                     v1::ModelInfo& response) {
  return ReportServedVersion(context.backend.registry.Promote(request.model(), request.version()),
                             response);
}

absl::Status RollBack(const HandlerContext& context, const v1::RollBackRequest& request,
                      v1::ModelInfo& response) {
  return ReportServedVersion(context.backend.registry.RollBack(request.model()), response);
}

absl::Status ExportModel(const HandlerContext& context, const v1::ExportModelRequest& request,
                         ResponseStream<v1::FileChunk>& responses) {
  SOM_RETURN_IF_ERROR(ValidateModelFormat(request.format()));
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindRequestedModel(context, request));
  const Model& model = handle->model();
  const bool is_cod_format = request.format() == v1::MODEL_FORMAT_COD;
  SOM_RETURN_IF_ERROR(ReserveMemory(
      context, is_cod_format ? EstimateCodExportBytes(model) : handle->reserved_bytes(),
      "the export"));
  SOM_ASSIGN_OR_RETURN(const CodFile file,
                       RunWithConcurrencyLimit(context, [&]() -> absl::StatusOr<CodFile> {
                         return is_cod_format ? ExportCod(model, context.stop_token)
                                              : CodFile{.text = EncodeModel(model)};
                       }));
  return WriteFileChunks(file.text, responses, file.warnings);
}

absl::Status ImportModel(const HandlerContext& context,
                         RequestStream<v1::ImportModelRequest>& requests, v1::ModelInfo& response) {
  SOM_ASSIGN_OR_RETURN(const v1::ImportModelRequest* first_request, requests.ReadFirst());
  const std::string name = first_request->model();
  const PublishOptions publish_options{.origin = Origin::kImported,
                                       .staged = first_request->staged(),
                                       .allow_new_features = first_request->allow_new_features()};
  SOM_RETURN_IF_ERROR(ValidateModelFormat(first_request->format()));
  SOM_RETURN_IF_ERROR(context.backend.registry.CheckCanPublish(name));
  SOM_ASSIGN_OR_RETURN(Model model, ReadUploadedModel(context, first_request->format(), requests));
  SOM_ASSIGN_OR_RETURN(
      const ModelHandle handle,
      PublishModel(context, name, std::move(model), publish_options, std::move(context.memory)));
  response = ToModelInfo(handle);
  return absl::OkStatus();
}

}  // namespace som::server
