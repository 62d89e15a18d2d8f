#include "server/handlers/method_table.h"

#include <array>

#include "core/util/status.h"
#include "server/handlers/health_and_reflection.h"
#include "server/handlers/kserve_handlers.h"
#include "server/handlers/model_handlers.h"
#include "server/handlers/monitoring_handlers.h"
#include "server/handlers/scoring_handlers.h"
#include "server/handlers/training_handlers.h"
#include "server/handlers/view_handlers.h"
#include "server/rpc/call.h"
#include "server/util/memory_budget.h"

namespace som::server {
namespace {

// Supplies a handler's input argument: a single request, or a RequestStream.
template <typename Request>
struct InputAdapter {
  static constexpr bool kIsStreaming = false;
  static absl::Status InvokeHandler(Call& call, auto handler) {
    RequestStream<Request> reader(call);
    SOM_ASSIGN_OR_RETURN(const Request* request, reader.ReadFirst());
    return handler(*request);
  }
};

template <typename Request>
struct InputAdapter<RequestStream<Request>> {
  static constexpr bool kIsStreaming = true;
  static absl::Status InvokeHandler(Call& call, auto handler) {
    RequestStream<Request> reader(call);
    return handler(reader);
  }
};

// Supplies a handler's output argument: a single response, or a ResponseStream.
template <typename Response>
struct OutputAdapter {
  static constexpr bool kIsStreaming = false;
  static absl::Status InvokeHandler(Call& call, auto handler) {
    Response response;
    SOM_RETURN_IF_ERROR(handler(response));
    return call.WriteLast(response);
  }
};

template <typename Response>
struct OutputAdapter<ResponseStream<Response>> {
  static constexpr bool kIsStreaming = true;
  static absl::Status InvokeHandler(Call& call, auto handler) {
    ResponseStream<Response> writer(call);
    return handler(writer);
  }
};

template <auto kHandler>
struct HandlerAdapter;

template <typename Input, typename Output,
          absl::Status (*kHandler)(const HandlerContext&, Input&, Output&)>
struct HandlerAdapter<kHandler> {
  using RequestAdapter = InputAdapter<std::remove_const_t<Input>>;
  static constexpr bool kIsStreaming =
      RequestAdapter::kIsStreaming || OutputAdapter<Output>::kIsStreaming;

  template <ReservationPriority kPriority>
  static absl::Status HandleCall(Backend& backend, Call& call) {
    MemoryReservation memory(backend.memory, kPriority);
    const HandlerContext context{
        .backend = backend, .stop_token = call.stop_token(), .memory = memory};
    return RequestAdapter::InvokeHandler(call, [&](Input& input) {
      return OutputAdapter<Output>::InvokeHandler(
          call, [&](Output& output) { return kHandler(context, input, output); });
    });
  }
};

template <auto kHandler, ReservationPriority kPriority = ReservationPriority::kNormal>
constexpr Method MakeRpcMethod(std::string_view name, Role required_role,
                               std::string_view service = "som.v1.SomService") {
  return {.service = service,
          .name = name,
          .required_role = required_role,
          .is_streaming = HandlerAdapter<kHandler>::kIsStreaming,
          .priority = kPriority,
          .handler = HandlerAdapter<kHandler>::template HandleCall<kPriority>};
}

constexpr Method MakeHttpMethod(std::string_view name, Role required_role,
                                ReservationPriority priority = ReservationPriority::kNormal) {
  return {.service = "http", .name = name, .required_role = required_role, .priority = priority};
}

using enum Role;

constexpr std::string_view kInferenceService = "inference.GRPCInferenceService";

constexpr std::array kMethods = {
    MakeRpcMethod<Train>("Train", kWrite),
    MakeRpcMethod<Train>("TrainStream", kWrite),
    MakeRpcMethod<WatchJob>("WatchJob", kRead),
    MakeRpcMethod<CancelJob>("CancelJob", kWrite),
    MakeRpcMethod<ListJobs>("ListJobs", kRead),

    MakeRpcMethod<FindBmu, ReservationPriority::kServing>("FindBmu", kRead),
    MakeRpcMethod<FindBmuStream, ReservationPriority::kServing>("FindBmuStream", kRead),
    MakeRpcMethod<Score, ReservationPriority::kServing>("Score", kRead),
    MakeRpcMethod<ScoreStream, ReservationPriority::kServing>("ScoreStream", kRead),

    MakeRpcMethod<ListModels>("ListModels", kRead),
    MakeRpcMethod<GetModel>("GetModel", kRead),
    MakeRpcMethod<GetCells>("GetCells", kRead),
    MakeRpcMethod<DeleteModel>("DeleteModel", kWrite),
    MakeRpcMethod<ListVersions>("ListVersions", kRead),
    MakeRpcMethod<Promote>("Promote", kWrite),
    MakeRpcMethod<RollBack>("RollBack", kWrite),
    MakeRpcMethod<ExportModel>("ExportModel", kRead),
    MakeRpcMethod<ImportModel>("ImportModel", kWrite),

    MakeRpcMethod<GetView>("GetView", kRead),
    MakeRpcMethod<Plot>("Plot", kRead),
    MakeRpcMethod<GetReport>("GetReport", kRead),
    MakeRpcMethod<GetClusters>("GetClusters", kRead),
    MakeRpcMethod<Evaluate>("Evaluate", kRead),

    MakeRpcMethod<GetDrift>("GetDrift", kRead),
    MakeRpcMethod<Learn>("Learn", kWrite),
    MakeRpcMethod<Recalibrate>("Recalibrate", kWrite),

    MakeRpcMethod<ServerLive>("ServerLive", kAnonymous, kInferenceService),
    MakeRpcMethod<ServerReady>("ServerReady", kAnonymous, kInferenceService),
    MakeRpcMethod<ModelReady>("ModelReady", kRead, kInferenceService),
    MakeRpcMethod<ServerMetadata>("ServerMetadata", kRead, kInferenceService),
    MakeRpcMethod<ModelMetadata>("ModelMetadata", kRead, kInferenceService),
    MakeRpcMethod<ModelInfer, ReservationPriority::kServing>("ModelInfer", kRead,
                                                             kInferenceService),

    // Metrics must remain available when the server is overloaded.
    MakeHttpMethod("Metrics", kRead, ReservationPriority::kServing),
    MakeHttpMethod("Dashboard", kAnonymous),  // Static assets only; no model data.

    MakeRpcMethod<CheckHealth>("Check", kAnonymous, "grpc.health.v1.Health"),
    MakeRpcMethod<WatchHealth>("Watch", kAnonymous, "grpc.health.v1.Health"),

    // v1 and v1alpha have identical messages.
    MakeRpcMethod<ServerReflectionInfo>("ServerReflectionInfo", kRead,
                                        "grpc.reflection.v1.ServerReflection"),
    MakeRpcMethod<ServerReflectionInfo>("ServerReflectionInfo", kRead,
                                        "grpc.reflection.v1alpha.ServerReflection"),
};

}  // namespace

std::span<const Method> GetMethodTable() { return kMethods; }

}  // namespace som::server
