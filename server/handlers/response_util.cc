#include "server/handlers/response_util.h"

#include <google/protobuf/util/time_util.h>

#include <chrono>
#include <format>

#include "core/io/proto_util.h"
#include "core/training/settings_conversion.h"
#include "server/util/sanitize_text.h"

namespace som::server {

using google::protobuf::RepeatedPtrField;

namespace {

v1::FeatureInfo ToFeatureInfo(const Model& model, std::size_t feature) {
  const FeatureEncoding& encoding = model.schema.encoding(feature);
  v1::FeatureInfo info;
  info.set_type(encoding.is_categorical ? v1::FEATURE_TYPE_CATEGORICAL : v1::FEATURE_TYPE_NUMERIC);
  info.set_transform(ToProto(encoding.transform()));
  AppendToField(encoding.categories, info.mutable_categories());
  AppendToField(model.encoder().DecodeSentinels(feature), info.mutable_sentinels());
  return info;
}

}  // namespace

std::string FormatModelTitle(const ModelHandle& handle) {
  return std::format("{}, version {}", handle->name(), handle->number());
}

v1::ModelInfo ToModelInfo(const ModelHandle& handle) {
  const Model& model = handle->model();
  v1::ModelInfo info;
  info.set_name(handle->name());
  info.set_version(handle->number());
  info.set_served(handle.is_served);
  info.set_origin(ToProto(handle->metadata().origin));
  *info.mutable_create_time() = google::protobuf::util::TimeUtil::NanosecondsToTimestamp(
      std::chrono::nanoseconds(handle->metadata().create_time.time_since_epoch()).count());
  AppendToField(model.schema.features, info.mutable_features());
  for (std::size_t feature = 0; feature < model.schema.features.size(); ++feature) {
    *info.add_feature_infos() = ToFeatureInfo(model, feature);
  }
  *info.mutable_settings() = ToTrainingSettings(model);
  info.set_rows(model.training.row_count);
  info.set_quantization_error(model.training.quantization_error);
  info.set_topographic_error(model.training.topographic_error);
  AppendToField(model.labels.names, info.mutable_labels());
  AppendSanitizedMessages(model.training.warnings, info.mutable_warnings());
  return info;
}

void AppendSanitizedMessages(std::span<const std::string> messages,
                             RepeatedPtrField<std::string>* field) {
  for (const std::string& message : messages) field->Add(SanitizeText(message));
}

void AppendDifferences(const Model& model, std::span<const FeatureContribution> differences,
                       RepeatedPtrField<v1::Difference>* field) {
  for (const FeatureContribution& difference : differences) {
    v1::Difference& out = *field->Add();
    out.set_feature(model.schema.features[difference.feature]);
    out.set_seen(difference.observed);
    out.set_expected(difference.expected);
    out.set_share(difference.fraction);
    if (difference.observed_category) out.set_seen_category(*difference.observed_category);
    if (difference.expected_category) out.set_expected_category(*difference.expected_category);
  }
}

absl::Status WriteFileChunks(std::string_view contents, ResponseStream<v1::FileChunk>& chunks,
                             std::span<const std::string> warnings) {
  v1::FileChunk chunk;
  AppendSanitizedMessages(warnings, chunk.mutable_warnings());
  for (std::size_t offset = 0; offset < contents.size(); offset += kChunkBytes) {
    chunk.mutable_data()->assign(contents.substr(offset, kChunkBytes));
    SOM_RETURN_IF_ERROR(chunks.Write(chunk));
    chunk.clear_warnings();
  }
  return absl::OkStatus();
}

}  // namespace som::server
