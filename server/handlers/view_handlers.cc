#include "server/handlers/view_handlers.h"

#include <algorithm>
#include <array>
#include <format>
#include <memory>
#include <string>
#include <utility>

#include "core/inference/evaluator.h"
#include "core/io/proto_util.h"
#include "core/io/rows_decoder.h"
#include "core/util/status.h"
#include "core/visualization/html_report.h"
#include "core/visualization/plot.h"
#include "core/visualization/view_values.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/response_util.h"
#include "server/jobs/job_scheduler.h"
#include "server/util/sanitize_text.h"

namespace som {

// In the namespace of the enum, for argument-dependent lookup.
static v1::View ToProto(View value) {
  switch (value) {
    case View::kUMatrix:
      return v1::VIEW_UMATRIX;
    case View::kHits:
      return v1::VIEW_HITS;
    case View::kPlane:
      return v1::VIEW_PLANE;
    case View::kErrors:
      return v1::VIEW_ERRORS;
    case View::kLabels:
      return v1::VIEW_LABELS;
    case View::kClusters:
      return v1::VIEW_CLUSTERS;
    case View::kTrainingCurve:
      return v1::VIEW_TRAINING_CURVE;
    case View::kLiveHits:
      return v1::VIEW_LIVE_HITS;
  }
  return {};
}

}  // namespace som

namespace som::server {
namespace {

// Reserves enough memory to compute any view of `model`.
absl::Status ReserveViewMemory(const HandlerContext& context, const Model& model) {
  constexpr std::size_t kBytesPerCell = 256;
  return ReserveMemory(context, kBytesPerCell * model.grid.cell_count(), "the view");
}

absl::StatusOr<ModelHandle> FindModelForView(const HandlerContext& context, const auto& request) {
  SOM_ASSIGN_OR_RETURN(ModelHandle handle, FindRequestedModel(context, request));
  SOM_RETURN_IF_ERROR(ReserveViewMemory(context, handle->model()));
  return handle;
}

// A model and the view requested of it.
struct ViewTarget {
  std::shared_ptr<const Model> model;
  std::string title;
  std::uint64_t version = 0;
  ViewRequest view;
};

absl::StatusOr<ViewTarget> ResolveVersionTarget(const HandlerContext& context,
                                                const v1::GetViewRequest& request,
                                                ViewRequest view) {
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindModelForView(context, request));
  if (view.view == View::kLiveHits) {
    if (!handle.is_served) {
      return FailedPreconditionErrorf("{} has no live hits: it is not served",
                                      FormatModelTitle(handle));
    }
    view.live_hits = handle.drift_window()->ComputeSums(handle->model()).hits;
  }
  return ViewTarget{.model = {handle.version, &handle->model()},
                    .title = FormatModelTitle(handle),
                    .version = handle->number(),
                    .view = std::move(view)};
}

absl::StatusOr<ViewTarget> ResolveJobTarget(const HandlerContext& context,
                                            const std::string& job_id, ViewRequest view) {
  if (!std::ranges::contains(std::array{View::kUMatrix, View::kPlane, View::kTrainingCurve},
                             view.view)) {
    return FailedPreconditionErrorf(
        "a job supports only the U-matrix, plane and training curve views");
  }
  SOM_ASSIGN_OR_RETURN(const auto event_log, context.backend.jobs.FindJob(job_id));
  const std::shared_ptr<const Model> model = event_log->GetPreview();
  if (!model) {
    return FailedPreconditionErrorf("job {} has no map preview: it is not training", job_id);
  }
  SOM_RETURN_IF_ERROR(ReserveViewMemory(context, *model));
  return ViewTarget{.model = model,
                    .title = std::format("{}, epoch {}", event_log->GetLatestEvent().model_name,
                                         model->training.epochs.size()),
                    .view = std::move(view)};
}

absl::StatusOr<ViewTarget> ResolveViewTarget(const HandlerContext& context,
                                             const v1::GetViewRequest& request) {
  ViewRequest view{.feature = request.feature(), .cluster_count = request.clusters()};
  SOM_RETURN_IF_ERROR(ReadEnum(request.view(), "view", view.view));
  return request.job().empty() ? ResolveVersionTarget(context, request, std::move(view))
                               : ResolveJobTarget(context, request.job(), std::move(view));
}

void FillEvaluateResponse(const Evaluation& evaluation, v1::EvaluateResponse& out) {
  out.set_rows(evaluation.row_count);
  out.set_failed_rows(evaluation.failed_rows.count);
  out.set_first_error(SanitizeText(evaluation.failed_rows.first_error));
  out.set_quantization_error(evaluation.quantization_error);
  out.set_topographic_error(evaluation.topographic_error);
  out.set_empty_cell_share(evaluation.empty_cell_fraction);
  if (evaluation.accuracy) out.set_accuracy(*evaluation.accuracy);
}

}  // namespace

absl::Status GetView(const HandlerContext& context, const v1::GetViewRequest& request,
                     v1::GetViewResponse& response) {
  SOM_ASSIGN_OR_RETURN(const ViewTarget target, ResolveViewTarget(context, request));
  const auto compute_values = [&] {
    return ComputeViewValues(*target.model, target.view, context.stop_token);
  };
  SOM_ASSIGN_OR_RETURN(const auto values, RunWithConcurrencyLimit(context, compute_values));
  response.set_version(target.version);
  AppendToField(values, response.mutable_values());
  return absl::OkStatus();
}

absl::Status Plot(const HandlerContext& context, const v1::PlotRequest& request,
                  ResponseStream<v1::FileChunk>& responses) {
  if (!v1::PictureFormat_IsValid(request.format())) {
    return MakeUnknownEnumValueError("format", request.format());
  }
  SOM_ASSIGN_OR_RETURN(const ViewTarget target, ResolveViewTarget(context, request.view()));
  const auto render_plot = [&] {
    return request.format() == v1::PICTURE_FORMAT_TERMINAL
               ? PlotTerminal(*target.model, target.title, target.view, request.columns(),
                              context.stop_token)
               : PlotSvg(*target.model, target.title, target.view, context.stop_token);
  };
  SOM_ASSIGN_OR_RETURN(const std::string plot, RunWithConcurrencyLimit(context, render_plot));
  return WriteFileChunks(plot, responses);
}

absl::Status GetReport(const HandlerContext& context, const v1::GetReportRequest& request,
                       ResponseStream<v1::FileChunk>& responses) {
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindModelForView(context, request));
  const auto render_report = [&] {
    return RenderHtmlReport(handle->model(), FormatModelTitle(handle), request.clusters(),
                            context.stop_token);
  };
  SOM_ASSIGN_OR_RETURN(const std::string html, RunWithConcurrencyLimit(context, render_report));
  return WriteFileChunks(html, responses);
}

absl::Status GetClusters(const HandlerContext& context, const v1::GetClustersRequest& request,
                         v1::GetClustersResponse& response) {
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindModelForView(context, request));
  const auto find_clusters = [&] {
    return RunWithConcurrencyLimit(context, [&] {
      return FindClusters(handle->model(), request.count(), context.stop_token);
    });
  };
  SOM_ASSIGN_OR_RETURN(const auto clustering,
                       handle->GetClustering(request.count(), find_clusters));
  response.set_version(handle->number());
  for (const Cluster& cluster : clustering->clusters) {
    v1::Cluster& out = *response.add_clusters();
    out.set_cells(cluster.cell_count);
    out.set_hits(cluster.hits);
    AppendDifferences(handle->model(), cluster.features, out.mutable_features());
    out.set_label(cluster.label);
  }
  AppendToField(clustering->cell_clusters, response.mutable_cell_clusters());
  return absl::OkStatus();
}

absl::Status Evaluate(const HandlerContext& context, RequestStream<v1::EvaluateRequest>& requests,
                      v1::EvaluateResponse& response) {
  SOM_ASSIGN_OR_RETURN(const v1::EvaluateRequest* first_request, requests.ReadFirst());
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindModelForView(context, *first_request));
  Evaluator evaluator(handle->predictor());
  RowsDecoder decoder(context.backend.limits.max_features);
  SOM_RETURN_IF_ERROR(requests.ForEach([&](const v1::EvaluateRequest& request) -> absl::Status {
    SOM_ASSIGN_OR_RETURN(const RowBatch rows, decoder.Decode(request.rows()));
    return ForEachRowSlice(context, handle->model(), rows, [&](const RowBatch& slice, std::size_t) {
      return evaluator.AddRows(slice);
    });
  }));
  SOM_ASSIGN_OR_RETURN(const Evaluation evaluation, evaluator.Finish());
  response.set_version(handle->number());
  FillEvaluateResponse(evaluation, response);
  return absl::OkStatus();
}

}  // namespace som::server
