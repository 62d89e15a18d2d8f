#include "server/handlers/scoring_handlers.h"

#include <algorithm>
#include <cstdint>
#include <format>
#include <limits>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>

#include "core/inference/bmu_lookup.h"
#include "core/inference/score.h"
#include "core/io/proto_util.h"
#include "core/io/rows_decoder.h"
#include "core/util/status.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/response_util.h"
#include "server/util/sanitize_text.h"

namespace som::server {
namespace {

// Estimated memory per response element, covering both the message and its serialized form.
constexpr std::size_t kBytesPerBmu = 32;
constexpr std::size_t kBytesPerScore = 96;
constexpr std::size_t kBytesPerText = 512;  // An error, a label or an explained feature.

// An out-of-range `count` needs no memory, because the core library rejects it with an error that
// states the valid range.
std::size_t ZeroIfOutOfRange(std::size_t count, std::size_t max_count) {
  return count <= max_count ? count : 0;
}

absl::Status CheckResponseSize(std::size_t row_count, std::string_view field_name,
                               std::size_t entries_per_row, std::size_t max_entries) {
  if (row_count * entries_per_row <= max_entries) return absl::OkStatus();
  return absl::ResourceExhaustedError(std::format(
      "{} rows with {} = {} exceed the limit of {} results per message; send fewer rows", row_count,
      field_name, entries_per_row, max_entries));
}

absl::Status AppendErrors(const HandlerContext& context, std::span<const RowError> errors,
                          std::size_t first_row,
                          google::protobuf::RepeatedPtrField<v1::RowError>* field) {
  SOM_RETURN_IF_ERROR(GrowReservation(context, errors.size() * kBytesPerText, "the response"));
  for (const RowError& error : errors) {
    v1::RowError& out = *field->Add();
    out.set_row(first_row + error.row);
    out.set_message(SanitizeText(error.message));
  }
  return absl::OkStatus();
}

// The options of a FindBmuRequest.
class BmuQuery {
 public:
  using Response = v1::FindBmuResponse;

  static absl::StatusOr<BmuQuery> FromRequest(const v1::FindBmuRequest& request) {
    BmuQuery query;
    query.options_.k = std::max(request.k(), 1U);
    if (request.has_max_distance()) query.options_.max_distance = request.max_distance();
    query.max_angle_ = MakeOptionalIf(request.has_max_angle(), request.max_angle());
    query.classify_ = request.classify();
    query.cluster_count_ = MakeOptionalIf(request.has_clusters(), request.clusters());
    return query;
  }

  absl::Status Execute(const HandlerContext& context, const ModelHandle& handle,
                       const RowBatch& rows, Response& response) const {
    SOM_RETURN_IF_ERROR(FindCells(context, handle, rows, response));
    if (classify_) AssignLabels(handle->model().labels, response);
    if (cluster_count_) {
      if (context.stop_token.stop_requested()) return MakeCallCancelledError();
      SOM_ASSIGN_OR_RETURN(const auto clustering, handle->GetClustering(*cluster_count_));
      AssignClusters(*clustering, response);
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<LookupOptions> ResolveOptions(const ModelHandle& handle) const {
    if (classify_ && handle->model().labels.names.empty()) {
      return FailedPreconditionErrorf("{} cannot classify rows: it was trained without labels",
                                      FormatModelTitle(handle));
    }
    LookupOptions options = options_;
    if (max_angle_) {
      SOM_ASSIGN_OR_RETURN(options.max_distance,
                           ConvertAngleToDistance(handle->model(), *max_angle_));
    }
    return options;
  }

  absl::Status FindCells(const HandlerContext& context, const ModelHandle& handle,
                         const RowBatch& rows, Response& response) const {
    const Model& model = handle->model();
    SOM_ASSIGN_OR_RETURN(const LookupOptions options, ResolveOptions(handle));
    const std::size_t k = ZeroIfOutOfRange(options.k, model.grid.cell_count());
    SOM_RETURN_IF_ERROR(CheckResponseSize(rows.size(), "k", k, std::size_t{1} << 24U));
    const std::size_t bytes_per_row = k * kBytesPerBmu + (classify_ ? kBytesPerText : 0);
    SOM_RETURN_IF_ERROR(ReserveMemory(context, rows.size() * bytes_per_row, "the response"));

    response.set_grid_width(model.grid.width);
    response.mutable_cells()->Reserve(rows.size() * k);
    response.mutable_distances()->Reserve(rows.size() * k);
    return ForEachRowSlice(
        context, model, rows, [&](const RowBatch& slice, std::size_t first_row) -> absl::Status {
          SOM_ASSIGN_OR_RETURN(const BmuResults bmus, handle->predictor().FindBmus(slice, options));
          handle.runtime_state->RecordLookup(slice.size(), bmus.errors.size());
          AppendToField(bmus.cells, response.mutable_cells());
          AppendToField(bmus.distances, response.mutable_distances());
          return AppendErrors(context, bmus.errors, first_row, response.mutable_errors());
        });
  }

  auto GetBmus(const Response& response) const {
    return ToSpan(response.cells()) | std::views::stride(options_.k);
  }

  void AssignLabels(const CellLabels& labels, Response& response) const {
    for (const std::int32_t bmu : GetBmus(response)) {
      if (bmu == kNoCell) {
        response.add_labels();
        response.add_label_shares(std::numeric_limits<double>::quiet_NaN());
      } else {
        const std::int32_t source_cell = labels.source_cells[bmu];
        response.add_labels(labels.names[labels.majority_labels[source_cell]]);
        response.add_label_shares(labels.majority_fractions[source_cell]);
      }
    }
  }

  void AssignClusters(const Clustering& clustering, Response& response) const {
    for (const std::int32_t bmu : GetBmus(response)) {
      response.add_clusters(bmu == kNoCell ? -1 : static_cast<int>(clustering.cell_clusters[bmu]));
    }
  }

  LookupOptions options_;
  std::optional<double> max_angle_;
  bool classify_ = false;
  std::optional<std::uint32_t> cluster_count_;
};

// The options of a ScoreRequest.
class ScoreQuery {
 public:
  using Response = v1::ScoreResponse;

  static absl::StatusOr<ScoreQuery> FromRequest(const v1::ScoreRequest& request) {
    ScoreQuery query;
    SOM_RETURN_IF_ERROR(ReadEnum(request.method(), "method", query.options_.method));
    query.options_.false_alarm_rate =
        MakeOptionalIf(request.has_false_alarm_rate(), request.false_alarm_rate());
    query.options_.explain = request.explain();
    query.is_counted_ = !request.uncounted();
    return query;
  }

  absl::Status Execute(const HandlerContext& context, const ModelHandle& handle,
                       const RowBatch& rows, Response& response) const {
    const Model& model = handle->model();
    const std::size_t explained_feature_count =
        ZeroIfOutOfRange(options_.explain, kMaxExplainedFeatures);
    SOM_RETURN_IF_ERROR(
        CheckResponseSize(rows.size(), "explain", explained_feature_count, std::size_t{1} << 20U));
    std::size_t bytes_per_row = kBytesPerScore + explained_feature_count * kBytesPerText;
    if (explained_feature_count > 0) {
      // A categorical feature adds its seen and expected category.
      bytes_per_row +=
          std::min(explained_feature_count, CountCategoricalFeatures(model)) * 2 * kBytesPerText;
    }
    SOM_RETURN_IF_ERROR(ReserveMemory(context, rows.size() * bytes_per_row, "the response"));

    ReserveCapacity(static_cast<int>(rows.size()), response);
    return ForEachRowSlice(
        context, model, rows, [&](const RowBatch& slice, std::size_t first_row) -> absl::Status {
          SOM_ASSIGN_OR_RETURN(const Scores scores, handle->predictor().ScoreRows(slice, options_));
          handle.runtime_state->RecordScores(
              model, scores, {.is_counted = is_counted_, .is_served = handle.is_served});
          AppendScores(model, scores, response);
          return AppendErrors(context, scores.errors, first_row, response.mutable_errors());
        });
  }

 private:
  static void ReserveCapacity(int row_count, Response& out) {
    out.mutable_is_anomaly()->Reserve(row_count);
    out.mutable_cells()->Reserve(row_count);
    for (auto* column : {out.mutable_scores(), out.mutable_p_values(), out.mutable_hits(),
                         out.mutable_rarities(), out.mutable_distances()}) {
      column->Reserve(row_count);
    }
  }

  static void AppendScores(const Model& model, const Scores& scores, Response& out) {
    AppendToField(scores.scores, out.mutable_scores());
    AppendToField(scores.p_values, out.mutable_p_values());
    AppendToField(scores.is_anomaly, out.mutable_is_anomaly());
    AppendToField(scores.cells, out.mutable_cells());
    AppendToField(scores.hits, out.mutable_hits());
    AppendToField(scores.rarities, out.mutable_rarities());
    AppendToField(scores.distances, out.mutable_distances());
    for (const Explanation& explanation : scores.explanations) {
      v1::Explanation& message = *out.add_explanations();
      AppendDifferences(model, explanation.features, message.mutable_features());
      message.set_isolated_cell(explanation.is_isolated_cell);
      AppendDifferences(model, explanation.cell_features, message.mutable_cell_features());
    }
  }

  ScoreOptions options_;
  bool is_counted_ = true;
};

// Processes the requests of one call. Acquires a model handle per request, so that a stream
// switches to a newly served version and an idle stream keeps no version in memory.
template <typename Query>
class QueryProcessor {
 public:
  explicit QueryProcessor(const HandlerContext& context)
      : context_(context), decoder_(context.backend.limits.max_features) {}

  absl::Status ProcessRequest(const auto& request, Query::Response& response) {
    if (!request.model().empty() || model_name_.empty()) SOM_RETURN_IF_ERROR(UpdateQuery(request));
    SOM_ASSIGN_OR_RETURN(const ModelHandle handle,
                         context_.backend.registry.FindVersion(model_name_, version_));
    SOM_ASSIGN_OR_RETURN(const RowBatch rows, decoder_.DecodeValues(request.rows()));
    response.set_version(handle->number());
    return query_.Execute(context_, handle, rows, response);
  }

  absl::Status ProcessStream(auto& requests, ResponseStream<typename Query::Response>& responses) {
    return requests.ForEach([&](const auto& request) {
      typename Query::Response response;
      SOM_RETURN_IF_ERROR(ProcessRequest(request, response));
      SOM_RETURN_IF_ERROR(responses.Write(response));
      return ReserveMemory(context_, 0, "the response");
    });
  }

 private:
  absl::Status UpdateQuery(const auto& request) {
    if (request.model() != model_name_) decoder_.ResetColumns();
    model_name_ = request.model();
    version_ = request.version();
    SOM_ASSIGN_OR_RETURN(query_, Query::FromRequest(request));
    return absl::OkStatus();
  }

  const HandlerContext& context_;
  RowsDecoder decoder_;
  std::string model_name_;
  std::uint64_t version_ = 0;
  Query query_;
};

}  // namespace

absl::Status FindBmu(const HandlerContext& context, const v1::FindBmuRequest& request,
                     v1::FindBmuResponse& response) {
  return QueryProcessor<BmuQuery>(context).ProcessRequest(request, response);
}

absl::Status FindBmuStream(const HandlerContext& context,
                           RequestStream<v1::FindBmuRequest>& requests,
                           ResponseStream<v1::FindBmuResponse>& responses) {
  return QueryProcessor<BmuQuery>(context).ProcessStream(requests, responses);
}

absl::Status Score(const HandlerContext& context, const v1::ScoreRequest& request,
                   v1::ScoreResponse& response) {
  return QueryProcessor<ScoreQuery>(context).ProcessRequest(request, response);
}

absl::Status ScoreDecodedRows(const HandlerContext& context, const v1::ScoreRequest& request,
                              const RowBatch& rows, v1::ScoreResponse& response) {
  SOM_ASSIGN_OR_RETURN(const ScoreQuery query, ScoreQuery::FromRequest(request));
  SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindRequestedModel(context, request));
  response.set_version(handle->number());
  return query.Execute(context, handle, rows, response);
}

absl::Status ScoreStream(const HandlerContext& context, RequestStream<v1::ScoreRequest>& requests,
                         ResponseStream<v1::ScoreResponse>& responses) {
  return QueryProcessor<ScoreQuery>(context).ProcessStream(requests, responses);
}

}  // namespace som::server
