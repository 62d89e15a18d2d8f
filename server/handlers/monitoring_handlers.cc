#include "server/handlers/monitoring_handlers.h"

#include <cstdint>
#include <utility>

#include "core/io/proto_util.h"
#include "core/io/rows_decoder.h"
#include "core/monitoring/drift.h"
#include "core/training/incremental_learner.h"
#include "core/training/recalibrator.h"
#include "core/training/settings_conversion.h"
#include "core/util/status.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/response_util.h"
#include "server/jobs/training_memory.h"
#include "server/registry/model_version.h"
#include "server/util/sanitize_text.h"

namespace som {

// In the namespace of the enum, for argument-dependent lookup.
static v1::DriftVerdict ToProto(DriftVerdict value) {
  switch (value) {
    case DriftVerdict::kTooFewRows:
      return v1::DRIFT_VERDICT_TOO_FEW_ROWS;
    case DriftVerdict::kStable:
      return v1::DRIFT_VERDICT_STABLE;
    case DriftVerdict::kDrifted:
      return v1::DRIFT_VERDICT_DRIFTED;
  }
  return {};
}

}  // namespace som

namespace som::server {
namespace {

void FillDriftResponse(const Model& model, const DriftReport& drift, v1::GetDriftResponse& out) {
  out.set_verdict(ToProto(drift.verdict));
  out.set_summary(SanitizeText(drift.summary));
  out.set_rows(drift.row_count);
  out.set_size(drift.magnitude);
  out.set_moved_share(drift.moved_fraction);
  out.set_alarm_rate(drift.alarm_rate);
  out.set_expected_alarm_rate(drift.expected_alarm_rate);
  for (const CellShift& shift : drift.cells) {
    v1::CellShift& cell = *out.add_cells();
    cell.set_cell(shift.cell);
    cell.set_training_share(shift.training_fraction);
    cell.set_live_share(shift.live_fraction);
  }
  for (const FeatureShift& shift : drift.features) {
    v1::FeatureShift& feature = *out.add_features();
    feature.set_feature(model.schema.features[shift.feature]);
    feature.set_training_mean(shift.training_mean);
    feature.set_live_mean(shift.live_mean);
    feature.set_shift(shift.shift);
    if (shift.category) feature.set_category(*shift.category);
  }
  AppendToField(drift.live_hits, out.mutable_live_hits());
}

// State of one Learn call. Passes rows to the learner and publishes a chain of versions, each the
// parent of the next.
class LearnSession {
 public:
  LearnSession(const HandlerContext& context, ModelHandle served_version,
               IncrementalLearner learner, std::uint64_t publish_interval_rows,
               ResponseStream<v1::LearnResponse>& responses)
      : context_(context),
        latest_version_(std::move(served_version)),
        learner_(std::move(learner)),
        publish_interval_rows_(publish_interval_rows),
        responses_(responses),
        decoder_(context.backend.limits.max_features) {}

  absl::Status AddRows(const v1::LearnRequest& request) {
    SOM_ASSIGN_OR_RETURN(const RowBatch rows, decoder_.Decode(request.rows()));
    SOM_RETURN_IF_ERROR(ForEachRowSlice(context_, latest_version_->model(), rows,
                                        [&](const RowBatch& slice, std::size_t) {
                                          return learner_.AddRows(slice, request.accept_flagged());
                                        }));
    unreported_row_count_ += rows.size();
    return unreported_row_count_ >= publish_interval_rows_ ? PublishAndReport() : absl::OkStatus();
  }

  absl::Status PublishAndReport() {
    if (learner_.counts().learned_row_count > published_row_count_) {
      SOM_RETURN_IF_ERROR(PublishSnapshot());
    }
    unreported_row_count_ = 0;
    const LearnCounts& counts = learner_.counts();
    v1::LearnResponse response;
    response.set_version(latest_version_->number());
    response.set_learned_rows(counts.learned_row_count);
    response.set_held_back_rows(counts.held_back_row_count);
    response.set_failed_rows(counts.failed_rows.count);
    response.set_first_error(SanitizeText(counts.failed_rows.first_error));
    return responses_.Write(response);
  }

 private:
  absl::Status PublishSnapshot() {
    const auto create_snapshot = [&]() -> absl::StatusOr<Model> { return learner_.TakeSnapshot(); };
    SOM_ASSIGN_OR_RETURN(Model model, RunAtLowPriority(context_, create_snapshot));
    SOM_ASSIGN_OR_RETURN(latest_version_,
                         PublishModel(context_, latest_version_->name(), std::move(model),
                                      {.origin = Origin::kLearned, .parent = latest_version_},
                                      MemoryReservation(context_.backend.memory)));
    published_row_count_ = learner_.counts().learned_row_count;
    return absl::OkStatus();
  }

  const HandlerContext& context_;
  ModelHandle latest_version_;
  IncrementalLearner learner_;
  std::uint64_t publish_interval_rows_;
  ResponseStream<v1::LearnResponse>& responses_;
  RowsDecoder decoder_;
  std::uint64_t unreported_row_count_ = 0;
  std::uint64_t published_row_count_ = 0;
};

// Covers the copy of `model` and the calibration of `row_count` rows.
std::size_t EstimateRecalibrationBytes(const Model& model, const ScoringOptions& options,
                                       std::size_t row_count) {
  return GetCellDataBytes(model) +
         EstimateCalibrationBytes(
             {.row_count = row_count,
              .cell_count = model.cells.row_count(),
              .feature_count = model.schema.features.size(),
              .dimension_count = model.cells.width()},
             options.method.value_or(model.scoring.method),
             options.false_alarm_rate.value_or(model.scoring.false_alarm_rate));
}

absl::Status AddCalibrationRows(const HandlerContext& context, const Model& model,
                                const ScoringOptions& options,
                                RequestStream<v1::RecalibrateRequest>& requests,
                                Recalibrator& recalibrator) {
  RowsDecoder decoder(context.backend.limits.max_features);
  const auto add_slice = [&](const RowBatch& slice, std::size_t) {
    SOM_RETURN_IF_ERROR(recalibrator.AddRows(slice));
    const std::size_t bytes =
        EstimateRecalibrationBytes(model, options, decoder.decoded_row_count());
    return ReserveMemory(context, bytes + recalibrator.size_bytes(), "the upload");
  };
  return requests.ForEach([&](const v1::RecalibrateRequest& request) -> absl::Status {
    SOM_ASSIGN_OR_RETURN(const RowBatch rows, decoder.Decode(request.rows()));
    SOM_RETURN_IF_ERROR(context.backend.limits.CheckRowCount(decoder.decoded_row_count()));
    return ForEachRowSlice(context, model, rows, add_slice);
  });
}

}  // namespace

absl::Status GetDrift(const HandlerContext& context, const v1::GetDriftRequest& request,
                      v1::GetDriftResponse& response) {
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle,
                       context.backend.registry.FindVersion(request.model()));
  // Runs at normal priority, because scoring blocks while the drift window is read.
  SOM_ASSIGN_OR_RETURN(const DriftReport drift,
                       MeasureDrift(handle->model(), *handle.drift_window()));
  response.set_version(handle->number());
  FillDriftResponse(handle->model(), drift, response);
  return absl::OkStatus();
}

absl::Status Learn(const HandlerContext& context, RequestStream<v1::LearnRequest>& requests,
                   ResponseStream<v1::LearnResponse>& responses) {
  SOM_ASSIGN_OR_RETURN(const v1::LearnRequest* first_request, requests.ReadFirst());
  const std::uint64_t publish_interval_rows =
      first_request->has_publish_every_rows() ? first_request->publish_every_rows() : 10'000;
  if (publish_interval_rows == 0) {
    return InvalidArgumentErrorf("publish_every_rows must be >= 1, got 0");
  }
  SOM_ASSIGN_OR_RETURN(ModelHandle handle,
                       context.backend.registry.FindVersion(first_request->model()));
  SOM_RETURN_IF_ERROR(context.backend.registry.CheckCanPublish(handle->name()));
  SOM_RETURN_IF_ERROR(
      ReserveMemory(context, IncrementalLearner::EstimateMemoryBytes(handle->model()), "learning"));
  const LearnOptions options{
      MakeOptionalIf(first_request->has_half_life_rows(), first_request->half_life_rows())};
  const auto create_learner = [&] { return IncrementalLearner::Create(handle->model(), options); };
  SOM_ASSIGN_OR_RETURN(IncrementalLearner learner, RunAtLowPriority(context, create_learner));

  LearnSession session(context, std::move(handle), std::move(learner), publish_interval_rows,
                       responses);
  SOM_RETURN_IF_ERROR(
      requests.ForEach([&](const auto& request) { return session.AddRows(request); }));
  return session.PublishAndReport();
}

absl::Status Recalibrate(const HandlerContext& context,
                         RequestStream<v1::RecalibrateRequest>& requests, v1::ModelInfo& response) {
  SOM_ASSIGN_OR_RETURN(const v1::RecalibrateRequest* first_request, requests.ReadFirst());
  SOM_ASSIGN_OR_RETURN(const ScoringOptions options, ToScoringOptions(first_request->scoring()));
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindRequestedModel(context, *first_request));
  SOM_RETURN_IF_ERROR(context.backend.registry.CheckCanPublish(handle->name()));
  const PublishOptions publish_options{
      .origin = Origin::kRecalibrated, .staged = first_request->staged(), .parent = handle};
  SOM_ASSIGN_OR_RETURN(Recalibrator recalibrator,
                       Recalibrator::Create(handle->predictor(), options));
  SOM_RETURN_IF_ERROR(
      AddCalibrationRows(context, handle->model(), options, requests, recalibrator));
  SOM_ASSIGN_OR_RETURN(Model model,
                       RunAtLowPriority(context, [&] { return recalibrator.BuildModel(); }));
  SOM_ASSIGN_OR_RETURN(const ModelHandle published,
                       PublishModel(context, handle->name(), std::move(model), publish_options,
                                    std::move(context.memory)));
  response = ToModelInfo(published);
  return absl::OkStatus();
}

}  // namespace som::server
