#include "server/http/routes.h"

#include <algorithm>
#include <format>
#include <string>
#include <vector>

#include "server/dashboard/embedded_assets.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/method_table.h"

namespace som::server {
namespace {

// Strips the query string and any trailing slash from `target`.
std::string_view ExtractPath(std::string_view target) {
  std::string_view path = target.substr(0, target.find('?'));
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

absl::Status ServeMetrics(const HttpExchange& exchange) {
  const HandlerContext& context = exchange.context;
  Backend& backend = context.backend;
  std::string text;
  SOM_RETURN_IF_ERROR(backend.scrape_limiter.Run(context.stop_token, [&] {
    return CatchExceptions([&] {
      text = backend.metrics->RenderText(backend.registry, backend.jobs, backend.memory);
      return ReserveMemory(context, 2 * text.size(), "the metrics");
    });
  }));
  exchange.response_writer.set_content_type(ServerMetrics::kContentType);
  exchange.response_writer.AppendBody(text);
  return absl::OkStatus();
}

absl::Status ServeDashboardAsset(const HttpExchange& exchange) {
  const auto asset = FindEmbeddedAsset(ExtractPath(exchange.request.target()));
  if (!asset) return absl::NotFoundError("dashboard asset not found");
  exchange.response_writer.set_content_type(asset->content_type);
  exchange.response_writer.AppendBody(asset->content);
  return absl::OkStatus();
}

const Method& GetMethodByName(std::string_view name) {
  return *std::ranges::find(GetMethodTable(), name, &Method::name);
}

std::vector<Route> MakeRoutes() {
  std::vector<Route> routes = {
      {"GET", "/v1/models", GetMethodByName("ListModels"), MakeMessageCodec},
      {"GET", "/v1/models/NAME", GetMethodByName("GetModel"), MakeMessageCodec},
      {"GET", "/v1/models/NAME/versions", GetMethodByName("ListVersions"), MakeMessageCodec},
      {"POST", "/v1/models/NAME/score", GetMethodByName("Score"), MakeScoreCodec},
      {"POST", "/v1/models/NAME/bmu", GetMethodByName("FindBmu"), MakeBmuCodec},

      {"GET", "/v2", GetMethodByName("ServerMetadata"), MakeMessageCodec},
      {"GET", "/v2/health/live", GetMethodByName("ServerLive"), MakeMessageCodec},
      {"GET", "/v2/health/ready", GetMethodByName("ServerReady"), MakeReadinessCodec},
      {"GET", "/v2/models/NAME", GetMethodByName("ModelMetadata"), MakeMessageCodec},
      {"GET", "/v2/models/NAME/ready", GetMethodByName("ModelReady"), MakeReadinessCodec},
      {"POST", "/v2/models/NAME/infer", GetMethodByName("ModelInfer"), MakeInferenceCodec},

      {"GET", "/metrics", GetMethodByName("Metrics"), nullptr, ServeMetrics},
      {"GET", "/", GetMethodByName("Dashboard"), nullptr, ServeDashboardAsset},
      {"GET", "/dashboard/FILE", GetMethodByName("Dashboard"), nullptr, ServeDashboardAsset},
  };
  for (const std::string_view name :
       {"ListModels", "GetModel", "ListVersions", "GetCells", "ExportModel", "ListJobs", "WatchJob",
        "GetView", "Plot", "GetReport", "GetClusters", "GetDrift"}) {
    routes.emplace_back("POST", std::format("/v1/rpc/{}", name), GetMethodByName(name),
                        MakeMessageCodec);
  }
  return routes;
}

// Removes `prefix` and the following segment from `path` and returns the segment. Returns an empty
// string and leaves `path` unchanged if there is no match.
std::string_view ConsumeSegment(std::string_view prefix, std::string_view& path) {
  if (!path.starts_with(prefix)) return {};
  const std::string_view remainder = path.substr(prefix.size());
  const std::string_view segment = remainder.substr(0, remainder.find('/'));
  if (!segment.empty()) path = remainder.substr(segment.size());
  return segment;
}

}  // namespace

std::span<const Route> GetRoutes() {
  static const std::vector<Route> routes = MakeRoutes();
  return routes;
}

RouteMatch FindRoute(std::string_view target) {
  std::string_view path = ExtractPath(target);
  std::string pattern(path.starts_with("/dashboard/") ? "/dashboard/FILE" : path);
  RouteMatch match;
  const std::string_view models_prefix = path.starts_with("/v1/") ? "/v1/models/" : "/v2/models/";
  if (match.model = ConsumeSegment(models_prefix, path); !match.model.empty()) {
    match.version = ConsumeSegment("/versions/", path);
    pattern = std::format("{}NAME{}", models_prefix, path);
  }
  const auto route = std::ranges::find(GetRoutes(), pattern, &Route::pattern);
  if (route != GetRoutes().end()) match.route = &*route;
  return match;
}

}  // namespace som::server
